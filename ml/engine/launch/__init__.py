"""Runs a step: in this process, in a subprocess, or under torchrun on one machine or many."""
