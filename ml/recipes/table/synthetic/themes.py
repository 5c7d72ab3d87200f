"""The colours and rules of a business table, as a browser or an office program would draw them."""

import colorsys
from dataclasses import dataclass, replace
from random import Random

from ml.recipes.table.synthetic.styles import (
    BLACK,
    BOTTOM,
    MIDDLE,
    SANS,
    TOP,
    WHITE,
    Colour,
    Draft,
    Page,
    Rule,
    Style,
    choose_page,
)
from ml.tables.cells import Cell
from ml.tables.table import Table

FULLY_RULED = ("grid", "separate")


@dataclass(frozen=True)
class Theme:
    """A style for each part of a table. `dress` adds the stripes and the rules."""

    page: Page
    ruling: str
    """grid, separate (a border around each cell), rows, columns, header or none."""
    rule: Rule
    header_rule: Rule
    body: Style
    header: Style
    first_column: Style
    section: Style
    total: Style
    stripe: Colour | None
    link: Colour

    @property
    def ruled(self) -> bool:
        return self.ruling in FULLY_RULED

    def dress(self, draft: Draft) -> Draft:
        table = draft.table()
        theme = self
        if _has_empty_edge(table):
            rule = unmistakable(self.rule, self.page, contrast=70)
            theme = replace(self, rule=rule)
        dressed = Draft(draft.page, draft.header_rows)
        for cell, style in draft.cells:
            in_body = cell.row - draft.header_rows
            if self.stripe and in_body >= 0 and in_body % 2 and cell.rowspan == 1:
                style = replace(style, fill=style.fill or self.stripe)
            dressed.add(cell, theme._with_rules(cell, style, draft.header_rows, table.rows))
        return dressed

    def _with_rules(self, cell: Cell, style: Style, header_rows: int, rows: int) -> Style:
        end = cell.row + cell.rowspan
        above, below, side = style.above, None, None
        if self.ruled or self.ruling == "columns":
            side = self.rule
        if self.ruled or self.ruling == "rows" or (side and end == rows):
            below = self.rule
        if self.ruling == "separate" or (side and cell.row == 0):
            above = self.rule
        if end == header_rows and self.ruling not in ("none", "separate"):
            below = self.header_rule
        if end < header_rows and cell.text and not below and self.ruling != "none":
            below = replace(self.rule, inset=0 if side else self.page.pad_x / 2)
        if self.ruled and style.fill and _alike(style.fill, self.rule.colour):
            # Rules decide the cells, so a fill must not hide them.
            side = replace(self.rule, colour=_apart_from(style.fill))
            above = above and side
            below = side
        return replace(style, above=above, below=style.below or below, left=side, right=side)


def choose_theme(rng: Random, rulings: dict[str, float], dark_share: float) -> Theme:
    """`rulings` gives each its weight."""
    [ruling] = rng.choices(list(rulings), list(rulings.values()))
    page = _choose_page(rng, ruling)
    hue = rng.choice([0.58, 0.6, 0.62, 0.35, rng.random(), rng.random()])
    saturation = rng.choice([0, 0.2, 0.5, 0.7])

    def shade(darkest: float, lightest: float) -> Colour:
        return colour(hue, rng.uniform(darkest, lightest), saturation)

    if rng.random() < dark_share:
        page = replace(page, paper=colour(hue, rng.uniform(0.02, 0.18), saturation / 2))
        ink, line = grey(rng.randint(195, 255)), grey(rng.choice([85, 100, 130, 200]))
        tint, strong, stripe = shade(0.22, 0.3), shade(0.25, 0.38), shade(0.2, 0.24)
        link = (110, 175, 255)
    else:
        if rng.random() < 0.12:
            page = replace(page, paper=shade(0.96, 0.99))
        ink = grey(rng.choice([0, 0, 0, 20, 35, 50, 80]))
        line = rng.choice([BLACK, BLACK, grey(rng.randint(60, 170)), grey(rng.randint(185, 222))])
        line = shade(0.4, 0.8) if rng.random() < 0.12 else line
        tint, strong, stripe = shade(0.78, 0.95), shade(0.1, 0.42), shade(0.88, 0.965)
        link = rng.choice([(0, 0, 238), (10, 100, 200)])

    rule = Rule(line, page.scale * rng.choices([1, 2], [9, 1])[0])
    if ruling in ("grid", "rows") and rng.random() < 0.05:
        rule = replace(rule, dash=page.scale * rng.choice([2, 3, 4]))
    heavy = Rule(rng.choice([line, ink, strong]), page.scale * rng.choice([1, 2, 2]))
    if ruling == "separate":
        spacing = page.scale * rng.choice([1, 1, 2])
        page = replace(page, pad_x=page.pad_x + spacing, pad_y=page.pad_y + spacing)
        rule = replace(rule, width=page.scale)
        page = replace(page, spacing=spacing, frame=rng.choice([rule, rule, None]))
    elif rng.random() < 0.15:
        page = replace(page, frame=rng.choice([rule, heavy]))

    body = Style(ink=ink, down=rng.choice([TOP, MIDDLE, MIDDLE]))
    bold = replace(body, bold=True)
    tinted = replace(body, fill=tint, bold=rng.random() < 0.8)
    inverse = replace(body, fill=strong, ink=WHITE, bold=rng.random() < 0.8)
    header = rng.choices([bold, tinted, inverse], [4, 3, 3])[0]
    if ruling == "header" and rng.random() < 0.25:
        header = body
    total = rng.choices([bold, tinted, inverse, body], [6, 2, 1.5, 1])[0]
    if ruling not in FULLY_RULED and rng.random() < 0.6:
        total = replace(total, above=heavy)
    return Theme(
        page=page,
        ruling=ruling,
        rule=rule,
        header_rule=heavy if rng.random() < 0.35 else rule,
        body=body,
        header=replace(header, down=rng.choice([MIDDLE, MIDDLE, BOTTOM])),
        first_column=rng.choices([body, bold, tinted, inverse], [15, 3, 1.2, 0.8])[0],
        section=rng.choice([bold, tinted, tinted, replace(body, italic=True)]),
        total=total,
        stripe=stripe if rng.random() < (0.4 if ruling in ("none", "header") else 0.2) else None,
        link=link,
    )


def colour(hue: float, lightness: float, saturation: float) -> Colour:
    red, green, blue = colorsys.hls_to_rgb(hue, lightness, saturation)
    return round(255 * red), round(255 * green), round(255 * blue)


def grey(level: int) -> Colour:
    return level, level, level


def unmistakable(rule: Rule, page: Page, contrast: int) -> Rule:
    """Empty rows and columns at a table's edge pass for its margin if their rules are too faint."""
    contrast = max(contrast, 46 * page.scale)  # an oversampled rule may fall between two pixels
    paper = _brightness(page.paper)
    if abs(_brightness(rule.colour) - paper) >= contrast:
        return rule
    return replace(rule, colour=grey(paper - contrast if paper > 128 else paper + contrast))


def _has_empty_edge(table: Table) -> bool:
    written = [cell for cell in table.cells if cell.text]
    bottom = max(cell.row + cell.rowspan for cell in written)
    right = max(cell.column + cell.colspan for cell in written)
    return bottom < table.rows or right < table.columns


def _alike(first: Colour, second: Colour) -> bool:
    return abs(_brightness(first) - _brightness(second)) < 22


def _apart_from(fill: Colour) -> Colour:
    level = _brightness(fill)
    return grey(level - 45 if level > 128 else level + 60)


def _brightness(shade: Colour) -> int:
    return round(0.3 * shade[0] + 0.59 * shade[1] + 0.11 * shade[2])


def _choose_page(rng: Random, ruling: str) -> Page:
    has_sides = ruling in (*FULLY_RULED, "columns")
    if rng.random() < 0.22:
        return choose_page(rng, SANS, (0.12, 0.35) if has_sides else (0.4, 0.7), (0.05, 0.2))
    return choose_page(rng, SANS, (0.4, 1.2) if has_sides else (0.55, 1.4), (0.2, 0.8))
