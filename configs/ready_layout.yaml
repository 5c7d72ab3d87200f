# Trains the layout network of `ready`. docs/ready.md says which data it needs.
recipe: table
preset: cpu
options: {init_from: ready}
sources:
  documents: {path: ../data/documents}
  tables:
    - {path: ../data/pubtables1m}
    - {path: ../data/fintabnet}
runtime: {devices: 1, precision: 32}
steps:
  structure: {train: {max_steps: 0}}
  cell: {train: {max_steps: 0}}
  detector: {train: {max_steps: 0}}
  layout:
    drawn: 8000
    max_tables: 3000
    train: {max_steps: 6000, lr: 3.0e-3, validate_every: 1000}
