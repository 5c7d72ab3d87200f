"""`options.init_from`: what it holds, and how a training step starts from it."""
