"""The network that finds and splits the tables of a page by where its phrases lie."""
