"""The functions behind the steps that `recipe.py` declares."""
