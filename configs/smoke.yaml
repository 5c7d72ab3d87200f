recipe: table
preset: smoke
