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

MAX_SCALED_PIXELS = 8_000_000
MAX_SCALED_SIDE = 50_000
"""For an image with its capitals scaled to 4.6 pixels. An A0 sheet in 8 pt has 5.4 million."""
MAX_TEDS_ELEMENTS = 12_000
MAX_TEDS_CHARACTERS = 500_000
"""TEDS takes time for each pair, so the product of two tables' sizes may be these two squared."""
MAX_TEDS_DEPTH = 32
"""Tags around a cell. TEDS keeps some rows of memory for each."""

MAX_DOCUMENT_BYTES = 2_000_000_000
MAX_PAGES = 5_000
"""That are read of one document at a time."""
MAX_PAGE_CHARACTERS = 200_000
MAX_PAGE_SECONDS = 120
MAX_WORKER_BYTES = 6_000_000_000
"""Of memory. These two hold where each document is read in a process: not in Python's `extract`."""
