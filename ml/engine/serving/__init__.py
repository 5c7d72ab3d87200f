"""Using a saved model: finding it by name, and running it on files."""
