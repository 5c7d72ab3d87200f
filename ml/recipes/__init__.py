"""The recipes that ship with Trainwright. None imports another."""
