"""What a page shows that has lines and numbers, and yet is no table: charts and diagrams."""

from collections.abc import Callable
from itertools import pairwise, product
from random import Random

import numpy as np
from PIL import Image

from ml.recipes.table.synthetic import text
from ml.recipes.table.synthetic.fonts import FAMILIES, Face
from ml.recipes.table.synthetic.fonts import face as face_of
from ml.recipes.table.synthetic.sheet import Sheet


def figure(rng: Random, face: Face, sheet: Sheet) -> None:
    drawers: list[Callable[[Sheet, Random, Face], None]] = [_columns, _bars, _curves, _pie, _boxes]
    [draw] = rng.choices([*drawers, _tiles, _photo], [5, 3, 3, 1.5, 1.5, 1, 1])
    draw(sheet, rng, face)
    if rng.random() < 0.45:
        frame = 0, 0, sheet.width - 1, sheet.height - 1
        sheet.pen.rectangle(frame, outline=rng.choice([0, 0, 140, 215]))


def _plot(sheet: Sheet, rng: Random, face: Face, count: int) -> tuple[list[float], float, float]:
    """Draws axes with their labels. Gives the middles of `count` bands, the top and the bottom."""
    left, top = 55, rng.choice([12, 30])
    has_legend = rng.random() < 0.4 and sheet.width > 350
    right, bottom = sheet.width - (130 if has_legend else 15), sheet.height - rng.choice([28, 45])
    if rng.random() < 0.25:
        sheet.pen.rectangle((left, top, right, bottom), rng.randint(190, 245))
    grid = rng.choice([None, 0, 120, 200])  # the grey of the grid lines, if there are any
    step = rng.choice([1, 5, 10, 20, 500, 20000])
    has_second_axis = not has_legend and rng.random() < 0.2
    right -= 25 * has_second_axis
    for number, y in enumerate(np.linspace(bottom, top, rng.randint(4, 10)).tolist()):
        sheet.write(face, f"{number * step:,}", left - 6, y + 4, 1)
        if has_second_axis:
            sheet.write(face, f"{number * 5}%", right + 5, y + 4)
        sheet.pen.line((left - 3, y, left if grid is None else right, y), grid or 0)
    edges = np.linspace(left, right, count + 1)
    middles = ((edges[1:] + edges[:-1]) / 2).tolist()
    names = [
        (str(1995 + n), text.MONTHS[n % 12], f"{5 * n}-{5 * n + 4}", text.word(rng)[:6].title())
        for n in range(count)
    ]
    kind = rng.randrange(4)
    lines = rng.choice([1, 1, 2]) if sheet.height - bottom > 40 else 1
    for number, x in enumerate(middles[:: max(1, round(45 * count / (right - left)))]):
        for line in range(lines):
            sheet.write(face, names[number][kind], x, bottom + 15 + 13 * line, 0.5)
    if lines == 1 and sheet.height - bottom > 40 and rng.random() < 0.7:
        for x in np.linspace(left + 40, right - 90, rng.randint(1, 4)).tolist():
            sheet.pen.rectangle((x - 13, bottom + 29, x - 5, bottom + 37), rng.randrange(220))
            sheet.write(face, text.word(rng).title(), x, bottom + 37)
    if top > 20 and rng.random() < 0.6:
        sheet.write(face, text.phrase(rng, 1, 4), (left + right) / 2, 16, 0.5)
    has_upright_lines = grid is not None and rng.random() < 0.3
    for x in edges.tolist() if has_upright_lines else [left]:
        sheet.pen.line((x, top, x, bottom), grid or 0)
    sheet.pen.line((left, bottom, right, bottom), 0)
    entries = rng.randint(2, 6)
    if not has_legend and rng.random() < 0.3:  # a framed one, within the plot
        end = left + 15 + 95 * rng.randint(1, 2)
        sheet.pen.rectangle((left + 10, top + 10, end, top + 72), 255, 0)
        for x, y in product(range(left + 15, end, 95), range(top + 28, top + 65, 18)):
            sheet.pen.line((x, y - 4, x + 20, y - 4), rng.randrange(170), 2)
            sheet.write(face, text.word(rng)[:9].title(), x + 24, y)
    if has_legend:
        for y in range(top + 20, bottom, 22)[:entries]:
            sheet.pen.rectangle((right + 12, y - 9, right + 22, y), rng.randrange(220), 0)
            sheet.write(face, text.word(rng), right + 28, y)
    return middles, top, bottom


def _columns(sheet: Sheet, rng: Random, face: Face) -> None:
    middles, top, bottom = _plot(sheet, rng, face, rng.randint(3, 14))
    half = (middles[1] - middles[0]) * rng.uniform(0.2, 0.45)
    greys = [rng.randrange(250) for _ in range(rng.randint(1, 4))]
    is_labelled = rng.random() < 0.5
    is_full = rng.random() < 0.3
    for x in middles:
        reach = (bottom - top) * (1 if is_full else rng.uniform(0.15, 0.95))
        shares = np.cumsum([0, *(rng.uniform(0.2, 1) for _ in greys)])
        ys = (bottom - reach * shares / shares[-1]).tolist()
        for grey, low, high in zip(greys, ys, ys[1:], strict=False):
            sheet.pen.rectangle((x - half, high, x + half, low), grey, 0)
            if is_labelled:
                y = high - 4 if len(greys) == 1 else (low + high) / 2 + 4
                sheet.write(face, f"{low - high:.0f}", x, y, 0.5)


def _bars(sheet: Sheet, rng: Random, face: Face) -> None:
    left = sheet.width * rng.uniform(0.15, 0.4)
    pitch = rng.randint(16, 34)
    greys = [rng.randrange(240) for _ in range(rng.randint(1, 4))]
    is_labelled = rng.random() < 0.7
    is_full = len(greys) > 1 and rng.random() < 0.6
    grid = rng.choice([None, 90, 190])
    bottom = sheet.height - 28
    for number, x in enumerate(np.linspace(left, sheet.width - 25, rng.randint(4, 11)).tolist()):
        sheet.write(face, f"{number * 10}%", x, bottom + 18, 0.5)
        sheet.pen.line((x, bottom if grid is None and number else 10, x, bottom + 3), grid or 0)
    for y in range(14, bottom - pitch, pitch):
        sheet.write(face, text.phrase(rng, 1, 2 if left > 170 else 1), left - 6, y + pitch / 2, 1)
        reach = (sheet.width - 25 - left) * (1 if is_full else rng.uniform(0.1, 0.9))
        shares = np.cumsum([0, *(rng.uniform(0.2, 1) for _ in greys)])
        xs = (left + reach * shares / shares[-1]).tolist()
        for grey, start, end in zip(greys, xs, xs[1:], strict=False):
            sheet.pen.rectangle((start, y, end, y + 0.65 * pitch), grey)
            if is_labelled:
                x = end + 18 if len(greys) == 1 else (start + end) / 2
                sheet.write(face, f"{(end - start) / 5:.1f}", x, y + pitch / 2, 0.5)


def _curves(sheet: Sheet, rng: Random, face: Face) -> None:
    middles, top, bottom = _plot(sheet, rng, face, rng.randint(5, 40))
    for _ in range(rng.randint(1, 5)):
        walk = rng.random() + np.cumsum([rng.gauss(0, 0.07) for _ in middles])
        points = list(zip(middles, (top + walk.clip(0, 1) * (bottom - top)).tolist(), strict=True))
        sheet.pen.line(points, rng.randrange(170), rng.randint(1, 3))
        if rng.random() < 0.5:
            is_labelled = len(points) < 16 and rng.random() < 0.7
            for x, y in points:
                sheet.pen.circle((x, y), 3, 0)
                if is_labelled:
                    sheet.write(face, f"{(bottom - y) / 3:.1f}", x, y - 6, 0.5)


def _pie(sheet: Sheet, rng: Random, face: Face) -> None:
    radius = min(sheet.width / 4, sheet.height / 2.4)
    x, y = sheet.width / 3, sheet.height / 2
    angles = [0, *sorted(rng.uniform(0, 360) for _ in range(rng.randint(2, 7))), 360]
    for number, (start, end) in enumerate(pairwise(angles)):
        grey = rng.randrange(240)
        left, top = x + radius + 25, y - radius + 22 * number
        sheet.pen.pieslice((x - radius, y - radius, x + radius, y + radius), start, end, grey, 0)
        sheet.pen.rectangle((left, top, left + 10, top + 10), grey, 0)
        sheet.write(face, f"{text.word(rng)} {(end - start) / 3.6:.0f}%", left + 16, top + 10)


def _boxes(sheet: Sheet, rng: Random, face: Face) -> None:
    """A flow chart."""
    places = [(x, y) for y in range(35, sheet.height - 25, 80) for x in range(75, sheet.width, 170)]
    chosen = [(x + rng.randint(-9, 9), y) for x, y in places if rng.random() < 0.7]
    if len(chosen) > 1:
        sheet.pen.line(chosen, 0)
    fill = rng.choice([255, 225, 190])
    radius = rng.choice([0, 0, 12])
    for x, y in chosen:
        sheet.pen.rounded_rectangle((x - 60, y - 22, x + 60, y + 22), radius, fill, 0)
        sheet.write(face, text.word(rng), x, y + 4, 0.5)


def _tiles(sheet: Sheet, rng: Random, face: Face) -> None:
    """Key figures, each above its name."""
    across, down = rng.randint(2, max(2, sheet.width // 140)), max(1, sheet.height // 110)
    width, height = sheet.width / across, sheet.height / down
    large = face_of(rng.randrange(len(FAMILIES)), rng.choice([20, 28]), True)
    fill, write = rng.choice([255, 235, 200]), text.numbers(rng)
    for x, y in product(np.arange(across) * width, np.arange(down) * height):
        sheet.pen.rectangle((x + 8, y + 8, x + width - 8, y + height - 8), fill)
        sheet.write(large, write(), x + width / 2, y + 45, 0.5)
        for number, line in enumerate(face.wrap(text.phrase(rng, 1, 4), width - 30)[:2]):
            sheet.write(face, line, x + width / 2, y + 66 + 14 * number, 0.5)


def _photo(sheet: Sheet, rng: Random, face: Face) -> None:
    side = rng.randint(3, 30)
    noise = Image.frombytes("L", (side, side), rng.randbytes(side * side))
    sheet.image.paste(noise.resize(sheet.image.size, Image.Resampling.BICUBIC))
