# The whole pipeline on synthetic tables, in under ten minutes on two cores.
recipe: table
preset: demo
