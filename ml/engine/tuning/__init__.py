"""Sweeps: which settings to try, and which did best on validation."""
