"""One trainer for every recipe: `fit`, on Lightning."""
