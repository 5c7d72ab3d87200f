"""Finished work, by key: its folders and locks, what live runs hold, and files' hashes."""
