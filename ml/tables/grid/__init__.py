"""The `grid` recogniser, which gives a table's image its structure and reads its cells."""
