"""Private: the engine and the recipes. A plain library that never imports Dagster."""
