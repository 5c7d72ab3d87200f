"""From a model folder to the networks that `ml.tables` runs."""
