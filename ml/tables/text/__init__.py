"""The stage that gives a region's cells their text: the PDF's own, the reader's, or OCR."""
