"""Training and scoring the detector, which every architecture shares."""
