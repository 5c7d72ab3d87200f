"""What should exist, and why: snapshots of sources, keys, and the changes between them."""
