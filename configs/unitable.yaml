# The UniTable architecture at a small size, on simple synthetic tables, in a quarter of an hour on
# two cores. With GPUs and large data, use the preset `base` or `large` instead.
recipe: table
preset: demo
options: {architecture: unitable}
