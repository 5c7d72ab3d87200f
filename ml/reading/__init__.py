"""Reading users' files, for the engine and the recipes alike. It imports neither."""
