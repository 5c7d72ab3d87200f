"""Tables from where the words, rules and fills of a PDF lie, with no look at its letters."""
