"""The most that a table or its files may hold. All are far above real use."""

MAX_SLOTS = 50_000
MAX_SPAN = 1_000
MAX_CELL_CHARACTERS = 10_000
MAX_LABEL_BYTES = 16_000_000
"""For one table's label: a file, or a line of JSON Lines."""
MAX_UNPACKED_BYTES = 64_000_000
"""For a workbook."""
MAX_WORDS = 100_000
"""For one image."""
