"""The manual's own examples, as they are printed."""

import json
import re
import shlex
import subprocess

import dagster as dg
import jsonschema
import pandas as pd
import pytest
import typer.main
import yaml

from ml.engine.project.editor_schema import json_schema
from ml.engine.recipe.references import BUILT_IN, load_recipe
from ml.recipes.table.synthetic import generate
from pipelines.cli import app
from tests.support import ROOT, program

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text("utf-8"))


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return [
        shlex.split(line, comments=True)[1:] for line in lines if line.startswith("trainwright ")
    ]


@pytest.mark.slow
def test_the_own_recipe_trains_on_two_ranks_outside_the_repository(tmp_path):
    page = ROOT / "docs/own-recipe.md"
    (tmp_path / "prices.py").write_text(blocks(page, "python")[0])
    (tmp_path / "prices.yaml").write_text(blocks(page, "yaml")[0])
    (tmp_path / "sales").mkdir()
    rows = "".join(f"{n},{n % 7 / 4},{n % 3},{n % 7 / 2 + n % 3 + 1}\n" for n in range(200))
    (tmp_path / "sales/all.csv").write_text(f"id,area,rooms,price\n{rows}")
    (tmp_path / "listings.csv").write_text("area;rooms\n1.5;2\n")
    said = ""
    for command in commands(page):
        done = subprocess.run([program("trainwright"), *command], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        said += done.stdout + done.stderr
    assert "on 2 × cpu" in said and "first champion" in said and "arning" not in said
    assert pd.read_csv("predictions/listings.csv")["price"][0] == pytest.approx(6, abs=0.05)


@pytest.mark.slow
def test_the_extension_reuses_the_built_in_steps_and_its_model_needs_no_code(cli, tmp_path):
    page = ROOT / "docs/own-recipe.md"
    [code] = [block for block in blocks(page, "python") if block.startswith("# reviewed.py")]
    (tmp_path / "reviewed.py").write_text(code)
    (tmp_path / "p.yaml").write_text("recipe: table\npreset: smoke")
    plain = cli("run", "p.yaml", "--select", "evaluate", "--json").json["steps"]
    (tmp_path / "p.yaml").write_text("recipe: reviewed.py:recipe\npreset: smoke")
    run = cli("run", "p.yaml", "--json")
    steps, scores = run.json["steps"], plain["evaluate"]["metrics"]
    assert run.steps("built") == {"evaluate", "worst", "register"} and run.json["promoted"]
    assert steps["evaluate"]["metrics"] == scores | {"text_loss": scores["s_teds"] - scores["teds"]}
    assert len(pd.read_csv(f"{steps['worst']['path']}/worst.csv"))
    (tmp_path / "reviewed.py").unlink()
    assert cli("predict", "models:/p/1", f"{plain['evaluate']['path']}/example.png").status == 0


def test_the_deployment_joins_a_project_to_the_assets_around_it(tmp_path):
    page = ROOT / "docs/scheduling.md"
    [project] = [block for block in blocks(page, "yaml") if "deps:" in block]
    (tmp_path / "configs").mkdir()
    (tmp_path / "configs/invoices.yaml").write_text(project)
    names = {}
    exec(blocks(page, "python")[0], names)
    upstream = dg.AssetSelection.assets("announcement").upstream()
    keys = {key.to_user_string() for key in upstream.resolve(names["defs"].resolve_asset_graph())}
    assert {"warehouse/export", "invoices/tables", "invoices/register"} <= keys


@pytest.mark.slow
def test_the_table_commands_run_as_documented(cli, tmp_path):
    for number in range(12):
        image, table = generate(number, simple=True)
        for name, data in (
            (f"data/tables/{number}.png", image),
            (f"data/tables/{number}.html", table.to_html().encode()),
            (f"scans/{number % 2}.png", image),
            ("pile/page.png", image),
            (f"words/{number % 2}_words.json", b"[]"),
        ):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(data)
    (tmp_path / "configs").mkdir()
    settings = yaml.safe_load(blocks(ROOT / "README.md", "yaml")[0])
    (tmp_path / "configs/invoices.yaml").write_text(yaml.safe_dump(settings | {"preset": "smoke"}))
    pages = [
        ROOT / "README.md",
        *(ROOT / f"docs/{n}.md" for n in ("tables", "formats", "scheduling")),
    ]
    documented = [c for page in pages for c in commands(page) if "configs/invoices.yaml" in c]
    assert {"check", "run", "predict", "backfill", "promote"} <= {c[0] for c in documented}
    # `review` waits for a person, and is tested in a browser.
    for command in (command for command in documented if command[0] != "review"):
        if command[0] == "compare":  # it needs a second version
            assert cli("run", "configs/invoices.yaml", "--set", "seed=1").status == 0
        result = cli(*command)
        assert result.status == 0, (command, result.err)
    for written in ("predictions/page.xlsx", "tables/0.xlsx", "checked/0.html"):
        assert (tmp_path / written).exists()
    steps = cli("run", "configs/invoices.yaml", "--json").json["steps"]
    assert steps["dataset"]["metrics"]["without_boxes"] == steps["dataset"]["metrics"]["rows"] == 12
    assert steps["align"]["metrics"]["aligned"] > steps["align"]["metrics"]["unaligned"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_project_file_and_link_is_valid(page):
    known = typer.main.get_command(app).commands
    for name, *arguments in commands(page):
        flags = {flag for parameter in known[name].params for flag in parameter.opts}
        assert {argument for argument in arguments if argument.startswith("--")} <= flags
    for values in map(yaml.safe_load, blocks(page, "yaml")):
        if values.get("recipe") in BUILT_IN:
            plain = json.loads(json.dumps(values, default=str))
            jsonschema.validate(plain, json_schema(load_recipe(values["recipe"])))
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
