# A multi-task ranker on made-up impressions.
recipe: ranking
preset: demo
