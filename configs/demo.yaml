recipe: table
preset: demo
