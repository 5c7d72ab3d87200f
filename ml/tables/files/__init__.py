"""From files to files, for `extract` and `predict`."""
