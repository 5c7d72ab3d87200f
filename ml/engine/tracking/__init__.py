"""MLflow: a run for each step, and the registry of models. It is imported only when used."""
