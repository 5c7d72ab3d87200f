"""Tables from where a page's words, rules and fills lie: a PDF's own, or those read on a scan."""
