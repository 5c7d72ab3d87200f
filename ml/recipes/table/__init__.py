"""Table recognition: from an image of a table to its cells and their text."""
