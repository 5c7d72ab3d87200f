"""Users' label and word files, each read into a `Table` or its words."""
