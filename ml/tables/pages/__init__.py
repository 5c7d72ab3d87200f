"""The stage that opens a document, and gives a `Page` for each of its pages."""
