# A small language model on made-up sentences.
recipe: lm
preset: demo
