"""PDFs and page images: their pages, their words, and where their tables are."""
