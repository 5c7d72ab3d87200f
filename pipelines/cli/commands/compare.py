"""`trainwright compare`."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from rich import box
from rich.table import Table
from rich.text import Text

from ml.engine.base.files import write_atomically
from ml.engine.running.comparison import Comparison, compare_versions
from ml.engine.running.scores import Difference
from pipelines.cli.commands.plan import open_project
from pipelines.cli.console.terminal import (
    Terminal,
    print_json,
    result_console,
    shown_path,
    stdout_reserved,
)

_STYLES = {"better": "green", "worse": "red"}
_NAMED_SAMPLES = 3


def compare_two(file: Path, first: str, second: str, out: Path | None, as_json: bool) -> None:
    project, _ = open_project(file, None, ())
    terminal = Terminal()
    try:
        with stdout_reserved():
            comparison = compare_versions(
                project, first, second, lambda step: partial(terminal.on_event, step)
            )
    finally:
        terminal.clear()
    name = "comparisons/{}-and-{}.html".format(*comparison.numbers)
    page = out or project.state.store.note(project.name, name)
    write_atomically(page, comparison.as_page().encode())
    if as_json:
        print_json({**comparison.as_json(), "page": str(page)})
    else:
        _print(comparison)
        print(f"\nThe page is {shown_path(page)}")


def _print(comparison: Comparison) -> None:
    console = result_console()
    first, second = (f"version {number}" for number in comparison.numbers)
    count = "the same" if comparison.samples is None else f"{comparison.samples:,}"
    samples = f"{count} unseen sample{'' if comparison.samples == 1 else 's'}"
    seen = f"; {comparison.left_out:,} more are left out as seen" if comparison.left_out else ""
    console.print(f"{second.capitalize()} against {first}, on {samples}{seen}")
    table = Table("", box=box.SIMPLE_HEAD)
    for heading in (first, second, "gain", "95% interval"):
        table.add_column(heading, justify="right")
    table.add_column()
    _add_rows(table, comparison.metrics)
    metric = comparison.project.recipe.metric
    sources = comparison.sources.items()
    _add_rows(table, {f"{metric} in {name} ({own.samples:,})": own for name, own in sources})
    console.print(table)
    for verdict, changes in comparison.changes.items():
        if changes:
            console.print(f"{len(changes):,} got {verdict}, most of all:")
        for _, name, own in changes[:_NAMED_SAMPLES]:
            console.print(f"  {own.first:.3f} to {own.second:.3f}  {name}")


def _add_rows(table: Table, differences: Mapping[str, Difference]) -> None:
    for name, own in differences.items():
        interval = "{:+.4f} to {:+.4f}".format(*own.interval) if own.interval else ""
        style = _STYLES.get(own.verdict, "")
        gain = Text(f"{own.gain:+.4f}", style)
        verdict = Text(own.verdict if interval else "", style)
        table.add_row(name, f"{own.first:.4f}", f"{own.second:.4f}", gain, interval, verdict)
    table.add_section()
