"""The network that finds and splits the tables of a PDF by where its phrases lie."""
