"""What the rest of the engine may use: errors, settings, safe file writes, events and processes."""
