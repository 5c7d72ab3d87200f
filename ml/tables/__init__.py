"""Reads tables. `extract.py` has the way of a page; nothing here needs torch or the engine."""
