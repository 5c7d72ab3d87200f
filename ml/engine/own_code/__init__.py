"""A user's own code: finding it, storing it in a model, and running it from there."""
