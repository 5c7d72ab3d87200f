"""From sources to shards: the `dataset` and `corpus` steps, and `trainwright check`."""
