"""`Table`, its text and its exports. Every other room speaks in these types."""
