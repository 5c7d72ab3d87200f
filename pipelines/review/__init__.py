"""`trainwright review`: a page on loopback where a person corrects the least sure tables."""
