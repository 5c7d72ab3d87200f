"""The stage that finds the tables on a `Page`."""
