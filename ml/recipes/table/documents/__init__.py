"""Documents that label themselves: from a file, through a tagged PDF, to verified labels."""
