"""What every other room may use: errors, settings, safe file writes, events and processes."""
