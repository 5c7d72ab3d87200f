"""Gives boxes to the labels that have none, with a model that can already read tables."""
