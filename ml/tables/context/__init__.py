"""What a page says around a table: its title, section, unit and notes."""
