# The whole pipeline on synthetic tables, in under a quarter of an hour on two cores.
recipe: table
preset: demo
