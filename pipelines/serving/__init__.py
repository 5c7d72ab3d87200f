"""`trainwright serve`. One process speaks HTTP, and only its workers ever hold a model.

server      starts the parts, and stops them
app         the routes, behind the `guards` of who may ask and how much
follower    asks MLflow where the alias points
pool        gives each request a worker with the current version, and switches versions
answers     a worker's side, with `documents` for table models
messages    what passes between the two sides
"""
