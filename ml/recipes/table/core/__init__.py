"""`Table`, its text and its exports. The rest of the recipe is built on these types."""
