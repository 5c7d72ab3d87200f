# Every step in seconds, to see that all works. The model that it makes is useless.
recipe: table
preset: smoke
