"""All that a recipe's author sees: steps, sources, the context and the model folder."""
