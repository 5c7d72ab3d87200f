"""`trainwright review`: a page on loopback where a person corrects what `extract` gives."""
