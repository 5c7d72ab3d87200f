"""Ranking: a multi-task MaskNet with calibrated probabilities and one weighted score."""
