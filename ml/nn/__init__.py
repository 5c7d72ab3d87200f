"""What the recipes share for their networks."""
