"""The networks of the table recipe, and the image work that feeds them."""
