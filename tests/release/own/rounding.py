from pathlib import Path


def rounded(price):
    return round(price, int((Path(__file__).parent / "digits.txt").read_text()))
