"""Making it so: building steps, registering and promoting models, and freeing space."""
