"""The `trainwright` command. Each command imports its own work, so that `--help` is instant."""

import io
import logging
import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from ml.engine.base.errors import INTERRUPTED, Failure, ProjectError, known_cause
from ml.engine.base.process import (
    interruptible,
    quicken_imports,
    require_posix,
    set_library_defaults,
)

_SECONDS_FOR_MESSAGES = 3
_START_STEPS = ("run", "backfill", "sweep", "promote", "compare", "ui")

app = typer.Typer(
    help="From raw data to a promoted model.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _date(flag: str, about: str) -> typer.models.OptionInfo:
    return typer.Option(flag, formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help=about)


File = Annotated[Path, typer.Argument(metavar="FILE", help="The project file.")]
Date = Annotated[datetime | None, _date("--date", "Use the data as of this date, not today.")]
Set = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Override a setting; the run is an experiment."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON value.")]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Also replace files that a person wrote or changed.")
]
Model = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help="A model folder, a models:/ URI, a project file, or ready."
    ),
]
Out = Annotated[Path, typer.Option(file_okay=False, help="The folder to write to.")]


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"Trainwright {version('trainwright')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    context: typer.Context,
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    if context.invoked_subcommand in _START_STEPS and "--help" not in sys.argv:
        require_posix(f"`trainwright {context.invoked_subcommand}`")


@app.command()
def init(
    recipe: Annotated[
        str, typer.Argument(metavar="[RECIPE]", help="table, ranking, text, lm, flow, or your own.")
    ] = "table",
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", file_okay=False)] = Path(),
) -> None:
    """Write a project that runs as it is."""
    from pipelines.cli.commands.init import start_project

    start_project(recipe, folder)


@app.command()
def check(
    file: File,
    export: Annotated[
        Path | None,
        typer.Option(metavar="DIR", file_okay=False, help="Write each accepted record here."),
    ] = None,
    day: Date = None,
    overrides: Set = None,
    as_json: Json = False,
) -> None:
    """Validate the project file and its data, without training."""
    from pipelines.cli.commands.check import check_project

    raise typer.Exit(check_project(file, export, day and day.date(), overrides or [], as_json))


@app.command()
def plan(file: File, day: Date = None, overrides: Set = None, as_json: Json = False) -> None:
    """Say which steps are cached, which would run, and why."""
    from pipelines.cli.commands.plan import show_plan

    show_plan(file, day and day.date(), overrides or [], as_json)


@app.command()
def run(
    file: File,
    select: Annotated[str, typer.Option(metavar="STEP", help="Stop after this step.")] = "register",
    day: Date = None,
    overrides: Set = None,
    as_json: Json = False,
    force: Annotated[
        list[str] | None,
        typer.Option(metavar="STEP", help="Build this step again, and all that follows it."),
    ] = None,
) -> None:
    """Build what is missing, and promote the model if it is better."""
    from pipelines.cli.commands.run import run_project

    raise typer.Exit(
        run_project(file, select, force or [], day and day.date(), overrides or [], as_json)
    )


@app.command()
def backfill(
    file: File,
    first: Annotated[datetime, _date("--from", "The first date.")],
    last: Annotated[datetime, _date("--to", "The last date.")],
    overrides: Set = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would run.")] = False,
    as_json: Json = False,
) -> None:
    """Run each date of a range, oldest first. It never promotes."""
    from pipelines.cli.commands.backfill import run_backfill

    raise typer.Exit(
        run_backfill(file, first.date(), last.date(), overrides or [], dry_run, as_json)
    )


@app.command()
def promote(
    file: File,
    version: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Make this version champion, and hold it."),
    ] = None,
    hold: Annotated[
        bool, typer.Option("--hold", help="Keep the champion, whatever the gate decides.")
    ] = False,
    release: Annotated[bool, typer.Option("--release", help="Let the gate move it again.")] = False,
    as_json: Json = False,
) -> None:
    """Judge the newest candidate, or move the champion by hand."""
    from pipelines.cli.commands.promote import promote_project

    raise typer.Exit(promote_project(file, version, hold, release, as_json))


@app.command()
def status(file: File, as_json: Json = False) -> None:
    """Show the champion, the last versions and runs, and what is next."""
    from pipelines.cli.commands.status import show_status

    raise typer.Exit(show_status(file, as_json))


@app.command()
def compare(
    file: File,
    first: Annotated[str, typer.Argument(metavar="A", help="A version's number, or an alias.")],
    second: Annotated[str, typer.Argument(metavar="B", help="Another. Gains are this one's.")],
    out: Annotated[
        Path | None, typer.Option(metavar="PAGE", dir_okay=False, help="Write the HTML page here.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Score two versions on test samples that neither has seen."""
    from pipelines.cli.commands.compare import compare_two

    compare_two(file, first, second, out, as_json)


@app.command()
def sweep(
    file: File,
    tries: Annotated[
        list[str],
        typer.Option(
            "--try",
            metavar="KEY=VALUES",
            help="A list, a,b,c, or a range: low..high or low..high:log. Repeat it for several.",
        ),
    ],
    trials: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="By default, every combination, or 10 for ranges."),
    ] = None,
    metric: Annotated[
        str | None,
        typer.Option(
            metavar="STEP/NAME:higher|lower", help="Rank by this, not by what training monitors."
        ),
    ] = None,
    day: Date = None,
    overrides: Set = None,
    as_json: Json = False,
) -> None:
    """Try settings, and rank them on validation. Nothing is registered."""
    from pipelines.cli.commands.sweep import run_sweep

    raise typer.Exit(
        run_sweep(file, tries, trials, metric, day and day.date(), overrides or [], as_json)
    )


@app.command()
def predict(
    model: Model,
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", readable=False, help="Files or folders.")
    ],
    kinds: Annotated[
        list[str] | None,
        typer.Option(
            "--format",
            metavar="F",
            help="For tables: html (default), csv, xlsx, md, json or png. "
            "For records: csv (default), jsonl or parquet. Repeat it for several.",
        ),
    ] = None,
    out: Out = Path("predictions"),
    words: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            file_okay=False,
            help="Take text from <stem>_words.json files in this folder.",
        ),
    ] = None,
    as_json: Json = False,
    overwrite: Overwrite = False,
    typed: Annotated[
        bool, typer.Option("--typed", help="For tables: write numbers as numbers, and mark doubts.")
    ] = False,
    text: Annotated[
        str | None, typer.Option(metavar="model|ocr", help="For tables: what reads their text.")
    ] = None,
) -> None:
    """Run a model on files."""
    from pipelines.cli.commands.predict import predict_files

    exit_status = predict_files(
        model, inputs, kinds or [], out, words, overwrite, as_json, typed=typed, text=text
    )
    raise typer.Exit(exit_status)


@app.command()
def extract(
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="INPUT...", readable=False, help="PDFs, page images or folders."),
    ],
    model: Annotated[
        str,
        typer.Option(
            "--model", metavar="MODEL", help="A model folder, a models:/ URI or a project file."
        ),
    ] = "ready",
    kinds: Annotated[
        list[str] | None,
        typer.Option(
            "--format",
            metavar="F",
            help="xlsx (default), csv, parquet, html, md, json or png. Repeat it for several.",
        ),
    ] = None,
    out: Annotated[
        Path,
        typer.Option(file_okay=False, help="The folder to write to, or - for standard output."),
    ] = Path("predictions"),
    pages: Annotated[str | None, typer.Option(metavar="1-3,7", help="Only these pages.")] = None,
    no_join: Annotated[
        bool, typer.Option("--no-join", help="Leave a table that runs on over pages in pieces.")
    ] = False,
    text: Annotated[
        str,
        typer.Option(
            metavar="auto|pdf|model|ocr",
            help="auto takes the PDF's words where they are sound, and else the model's reader.",
        ),
    ] = "auto",
    title: Annotated[
        str | None,
        typer.Option(metavar="PATTERN", help="Only tables whose title, section or header matches."),
    ] = None,
    area: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[PAGE:]X0,Y0,X1,Y1", help="Read this box as a table. Repeat it for several."
        ),
    ] = None,
    schema: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Make one table of all tables that have this file's columns."
        ),
    ] = None,
    as_json: Json = False,
    overwrite: Overwrite = False,
) -> None:
    """Find and read all tables of PDFs and scans.

    A PDF's password is asked for, or taken from TRAINWRIGHT_PDF_PASSWORD.
    """
    from pipelines.cli.commands.extract import extract_files

    exit_status = extract_files(
        model,
        inputs,
        kinds or [],
        out,
        overwrite,
        as_json,
        schema,
        pages=pages,
        join=not no_join,
        text=text,
        title=title,
        area=area,
    )
    raise typer.Exit(exit_status)


@app.command()
def serve(
    model: Model,
    host: Annotated[
        str, typer.Option(help="Any address but loopback needs TRAINWRIGHT_SERVE_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = 3200,
) -> None:
    """Answer HTTP requests with a model. A project's champion, or an alias, is followed."""
    from pipelines.cli.commands.serve import serve_model

    serve_model(model, host, port)


@app.command()
def export(
    model: Model,
    out: Annotated[Path, typer.Option(file_okay=False, help="A new folder to write to.")],
) -> None:
    """Write a model for use elsewhere. A table model is ONNX; lm and text suit `transformers`."""
    from pipelines.cli.commands.export import export_model

    export_model(model, out)


@app.command()
def review(
    file: File,
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="INPUT...", readable=False, help="PDFs, images or folders."),
    ],
    port: Annotated[int, typer.Option(min=1, max=65535, help="For the page.")] = 3100,
    for_testing: Annotated[
        bool, typer.Option("--test", help="Label pages at random, for the test set.")
    ] = False,
) -> None:
    """Correct the champion's least sure pages in a browser. Each becomes a label at once."""
    from pipelines.cli.commands.review import review_tables

    review_tables(file, inputs, port, for_testing)


@app.command()
def score(
    predicted: Annotated[Path, typer.Argument(metavar="PREDICTED", exists=True)],
    true: Annotated[Path, typer.Argument(metavar="TRUE", exists=True)],
    project: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Score as this project's recipe does.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Score tables with TEDS. Each side is a folder of HTML files, or JSON as {name: html}."""
    from pipelines.cli.commands.score import score_files

    raise typer.Exit(score_files(predicted, true, project, as_json))


@app.command()
def ui(
    port: Annotated[int, typer.Option(min=1, max=65535, help="For Dagster.")] = 3000,
    mlflow_port: Annotated[int, typer.Option(min=1, max=65535, help="For MLflow.")] = 5000,
) -> None:
    """Start Dagster, which follows the schedules, and MLflow. Ctrl-C stops them."""
    from pipelines.cli.commands.ui import serve

    raise typer.Exit(serve(port, mlflow_port))


@app.command()
def gc(
    delete: Annotated[bool, typer.Option("--delete", help="Delete it too.")] = False,
    as_json: Json = False,
) -> None:
    """Show what the store can do without."""
    from pipelines.cli.commands.gc import collect_garbage

    collect_garbage(delete, as_json)


def main() -> None:
    set_library_defaults()
    quicken_imports()
    # It logs each error of its database with a traceback, and then raises it all the same.
    logging.getLogger("mlflow.store.db.utils").addFilter(lambda _: False)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that is not UTF-8
    try:
        with interruptible():
            app()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except Exception as error:
        failure = known_cause(error)
        if failure is None and isinstance(error, OSError) and error.filename:
            failure = Failure(f"{error.filename}: {error.strerror}")
        if failure is None:
            raise
        print(f"error: {failure}", file=sys.stderr)
        sys.exit(2 if isinstance(failure, ProjectError) else 1)
    finally:
        if notices := sys.modules.get("ml.engine.running.notices"):
            for problem in notices.await_delivery(_SECONDS_FOR_MESSAGES):
                print(f"warning: {problem}", file=sys.stderr)
