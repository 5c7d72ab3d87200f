"""Words that come with an image, and the cells that they belong to."""
