"""A table as text, as a workbook, as a data frame and as a picture."""
