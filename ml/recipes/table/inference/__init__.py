"""What every architecture's model does: images in, tables and files out."""
