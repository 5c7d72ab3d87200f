"""A failure here is a broken promise, unless the change only adds: then save the surface again."""

import json

import pytest

from ml.engine.project.editor_schema import json_schema
from ml.engine.recipe.references import BUILT_IN, load_recipe
from tests.release.surface import PARTS, SCHEMAS, SNAPSHOT
from tests.support import write_project


@pytest.mark.parametrize("part", PARTS)
def test_the_surface_is_as_it_was_released(part):
    assert PARTS[part]() == json.loads(SNAPSHOT.read_text())[part]


@pytest.mark.parametrize("recipe", BUILT_IN)
def test_the_published_schema_is_current(recipe):
    assert json_schema(load_recipe(recipe)) == json.loads((SCHEMAS / f"{recipe}.json").read_bytes())


def test_json_output_keeps_its_keys(cli, tmp_path):
    def keys(*arguments):
        return list(cli(*arguments, "--json").json)

    file = write_project(tmp_path / "p.yaml", recipe="flow", preset="smoke")
    (tmp_path / "in.csv").write_text("class\n1\n")
    (tmp_path / "tables.json").write_text('{"a": "<table><tr><td>1</td></tr></table>"}')
    days = cli("backfill", file, "--from", "2026-02-01", "--to", "2026-02-01", "--json").json
    for report in (*days, cli("plan", file, "--json").json, cli("run", file, "--json").json):
        assert list(report) == ["date", "promoted", "steps"]
        assert list(report["steps"]["model"]) == ["status", "key", "path", "reason", "metrics"]
    assert keys("check", file) == ["accepted", "rejected", "statistics"]
    assert keys("promote", file) == [
        "promoted",
        "verdict",
        "reason",
        "scores",
        "samples",
        "interval",
    ]
    assert keys("predict", file, "in.csv") == ["written", "failed", "warnings", "model"]
    assert keys("score", "tables.json", "tables.json") == ["teds", "s_teds", "tables"]
    assert keys("gc") == ["deleted", "bytes", "items"]


@pytest.mark.parametrize("recipe", BUILT_IN)
def test_every_key_of_a_project_file_has_a_line_of_help(recipe):
    schema = json_schema(load_recipe(recipe))
    sections = {"": schema, **schema["$defs"]}
    helps = {
        f"{section}.{key}": field.get("description", "")
        for section, fields in sections.items()
        for key, field in fields["properties"].items()
    }
    assert [key for key, text in helps.items() if not text or "\n" in text] == []
