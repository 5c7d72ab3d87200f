"""What a table's text means: its values, the roles of its rows, and whether it adds up."""
