"""What the recipes share to turn sources into split data sets."""
