"""A table in the forms that people use. In each of them a cell's text stays text."""
