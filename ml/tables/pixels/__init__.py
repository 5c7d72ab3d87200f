"""What is measured in an image: its text's height, its skew, its rules and its strips of text."""
