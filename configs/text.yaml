# A classifier of made-up support messages. It needs the text extra, and downloads a 90 MB encoder.
recipe: text
preset: demo
