"""Windows, exclusions, queries, other clouds and the run's date."""

import os
import shutil
import sqlite3
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

import pandas as pd
import pytest
import sqlalchemy
from fsspec.implementations.dirfs import DirFileSystem
from fsspec.implementations.local import LocalFileSystem

from ml.engine.base.errors import InputError, ProjectError
from ml.engine.planning.snapshot import Snapshots
from tests.support import DAY, build, open_project, planned, toy_project, write_project, write_rows

QUERY = {"sql": "select * from texts where day <= :date", "url_from": "WAREHOUSE_URL"}


def write_days(*days):
    for day in days:
        rows = range(20 * day, 20 * day + 20)
        write_rows(Path(f"data/dt={date(2026, 2, day)}/rows.csv"), rows)


def toy(**entry):
    return toy_project(Path.cwd(), sources={"data": {"path": "data", **entry}})


def names(file, day=DAY):
    project = open_project(file)
    [source] = project.sources
    return [name for own in Snapshots(project).take(source, day).entries for name in own["hashes"]]


def test_a_window_ends_on_the_runs_date_and_keeps_undated_files():
    write_days(1, 2, 3, 4, 5)
    write_rows(Path("data/always.csv"), range(5))
    assert names(toy(window=2), date(2026, 2, 4)) == [
        "always.csv",
        "dt=2026-02-03/rows.csv",
        "dt=2026-02-04/rows.csv",
    ]
    assert planned(toy(window=10**9))["rows"].key == planned(toy())["rows"].key
    with pytest.raises(ProjectError, match=r"2026-02-28 to 2026-03-01: .* are of 2026-02-05"):
        names(toy(window=2))


@pytest.mark.parametrize(
    "excluded",
    [
        [date(2026, 2, 2), "*/broken-*.csv"],
        ["dt=2026-02-02/", "broken-1.csv"],
        ["*-02-02", "data/dt=2026-02-01/broken-1.csv"],
    ],
)
def test_what_is_excluded_is_as_if_it_were_deleted(excluded):
    write_days(1, 3)
    without = planned(toy())["rows"].key
    write_days(2)
    Path("data/dt=2026-02-01/broken-1.csv").write_text("torn")
    assert planned(toy(exclude=excluded))["rows"].key == without


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"path": "data", "window": 7}, "has a `window`, but no date folders"),
        ({"path": "data", "exclude": ["*.csv"]}, "`exclude` leaves no file"),
        ({"path": "data", "exclude": ["2026-2-30"]}, "'2026-2-30' is no date"),
        ({"sql": "select 1"}, "both `sql` and `url_from`"),
        ({"path": "data", **QUERY}, "either a `path` or `sql`"),
        ({**QUERY, "url_from": "mysql://me:hush@db/x"}, "put the URL into a variable"),
        (QUERY, "set the variable WAREHOUSE_URL"),
        ({"path": "az://me:hush@box/x"}, "hold no credentials"),
    ],
)
def test_a_mistake_in_an_entry_is_named(cli, tmp_path, entry, message):
    result = cli("plan", toy_project(tmp_path, sources={"data": entry}))
    assert result.status == 2 and message in result.err and "hush" not in result.err


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/hush.db"


@pytest.fixture
def warehouse(url, monkeypatch):
    """Runs statements in a database whose URL holds `hush`."""
    monkeypatch.setenv("WAREHOUSE_URL", url)
    rows = [f"({n}, '{date(2026, 2, 1 + n % 4)}', 'text {n}', null)" for n in range(40)]
    execute(url, "create table texts (id integer, day date, text text, score real)")
    execute(url, f"insert into texts values {', '.join(rows)}")
    return lambda statement: execute(url, statement)


def execute(url, statement):
    engine = sqlalchemy.create_engine(
        url, isolation_level="AUTOCOMMIT", poolclass=sqlalchemy.NullPool
    )
    with engine.connect() as connection:
        connection.exec_driver_sql(statement)


def querying(**entry):
    sources = {"texts": QUERY | entry}
    return write_project(Path("p.yaml"), recipe="lm", preset="smoke", sources=sources)


def test_a_query_is_dated_windowed_and_the_same_rows_retrain_nothing(warehouse):
    assert build(querying(), "corpus", day=date(2026, 2, 2)).metrics["rows"] == 20
    chosen = querying(window=3, exclude=["2026-02-03"])
    assert [name[:10] for name in names(chosen, date(2026, 2, 4))] == ["2026-02-02", "2026-02-04"]
    first = build(querying(), "corpus")
    reordered = querying(sql=f"{QUERY['sql']} order by id desc")
    assert build(reordered, "corpus", day=DAY + timedelta(9)).key == first.key
    before = names(querying())
    warehouse("update texts set text = 'mended' where id = 3")
    assert [a == b for a, b in zip(before, names(querying()), strict=True)] == [True] * 3 + [False]


def test_a_query_that_compares_two_columns_with_the_date_has_to_name_one(warehouse):
    sql = (
        "select * from (select date('2026-01-01') as joined, day, text from texts) as own "
        "where joined <= :date and day <= :date"
    )
    with pytest.raises(ProjectError, match=r"compares day and joined with :date.*date_column"):
        names(querying(sql=sql))
    assert len(names(querying(sql=sql, date_column="day"))) == 4


def test_a_columns_type_may_show_late_and_the_snapshot_holds_the_rows(warehouse, monkeypatch):
    monkeypatch.setattr("ml.engine.planning.queries._AT_ONCE", 7)
    warehouse("update texts set score = 0.5 where id = 39")
    [file] = build(
        querying(sql="select id, text, score from texts order by id"), "texts"
    ).path.rglob("*.parquet")
    rows = pd.read_parquet(file)
    assert list(rows["id"]) == list(range(40)) and rows["score"].sum() == 0.5


def test_a_failing_query_leaves_the_champion_and_nothing_holds_the_url(
    warehouse, cli, home, monkeypatch
):
    first = cli("run", querying(), "--json")
    assert first.json["promoted"]
    warehouse("alter table texts rename column day to stamp")
    failed = cli("run", "p.yaml")
    assert failed.status == 2 and "sources.texts: the query failed" in failed.err
    assert "day" in failed.err and "Traceback" not in failed.err
    monkeypatch.setenv("WAREHOUSE_URL", os.environ["WAREHOUSE_URL"] + "/gone")
    away = cli("run", "p.yaml")
    assert away.status == 2 and "WAREHOUSE_URL cannot be reached" in away.err
    status = cli("status", "p.yaml", "--json")
    assert status.json["champion"]["version"] == status.json["version_count"] == 1
    assert not any("hush" in own.out + own.err for own in (first, failed, away, status))
    stored = (file for file in home.rglob("*") if file.is_file() and file.suffix != ".whl")
    assert not [file for file in stored if b"hush." in (d := file.read_bytes()) or b"hush_" in d]


def test_a_column_of_mixed_kinds_becomes_text(tmp_path, monkeypatch):
    monkeypatch.setattr("ml.engine.planning.queries._AT_ONCE", 2)
    monkeypatch.setenv("WAREHOUSE_URL", "sqlite:///w.db")
    with closing(sqlite3.connect("w.db")) as database, database:
        database.execute("create table texts (text)")
        database.execute("insert into texts values (1), (2), (2.5), ('x'), (null)")
    [file] = build(querying(sql="select * from texts"), "texts").path.rglob("*.parquet")
    assert list(pd.read_parquet(file)["text"].dropna()) == ["1", "2", "2.5", "x"]


class Cloud(DirFileSystem):
    def find(self, path, **_):
        return {n: {**self.info(n), "etag": self.cat(n)} for n in super().find(path)}


def upload(monkeypatch, protocol):
    shutil.copytree("data", "cloud/team/clicks")
    asked = {protocol: Cloud(str(Path.cwd() / "cloud"), LocalFileSystem())}
    monkeypatch.setattr("fsspec.filesystem", asked.__getitem__)


@pytest.mark.parametrize("protocol", ["gs", "az"])
def test_another_cloud_gives_the_keys_of_a_folder(monkeypatch, protocol):
    write_days(1, 2)
    local = planned(toy())["rows"].key
    upload(monkeypatch, protocol)
    file = toy(path=f"{protocol}://team/clicks")
    built = build(file, "rows")
    assert built.key == local and built.metrics["rows"] == 40
    write_rows(Path("cloud/team/clicks/dt=2026-02-02/rows.csv"), range(3))
    assert build(file, "rows").metrics["rows"] == 23


DATED = """
from dataclasses import replace
from tests.toy_recipe import recipe as toy
from trainwright import Source, Step

def stamp(config, context):
    return {"day": context.date.day}

class Sliding(Source):
    window: int = 5

dated = toy.extend("dated", add=[Step("stamp", stamp, dated=True), Step("sly", stamp)])
sliding = replace(toy, sources={"data": Sliding})
"""


def test_only_a_dated_step_reads_the_date_and_has_it_in_its_key(tmp_path):
    Path("own.py").write_text(DATED)
    file = toy_project(tmp_path, recipe="own.py:dated")
    assert [build(file, "stamp", day=date(2026, 2, n)).metrics["day"] for n in (3, 4)] == [3, 4]
    today, tomorrow = planned(file), planned(file, day=DAY + timedelta(1))
    assert [name for name in today if today[name].key != tomorrow[name].key] == ["stamp"]
    with pytest.raises(InputError, match="needs `dated=True`"):
        build(file, "sly")
    with pytest.raises(ProjectError, match="rename the setting `window`"):
        open_project(toy_project(tmp_path, recipe="own.py:sliding"))


def test_gc_frees_the_data_that_has_left_the_window_and_keeps_every_version(cli, home, monkeypatch):
    write_days(1, 2, 3)
    file = toy(window=1)
    monkeypatch.setenv("TRAINWRIGHT_PROJECTS", str(file))
    champion = cli("run", file, "--date", "2026-02-01", "--json").json
    _, newest = cli("backfill", file, "--from", "2026-02-02", "--to", "2026-02-03", "--json").json
    assert cli("gc", "--delete").status == 0
    kept = {step: {own.name for own in home.glob(f"store/{step}/*/")} for step in ("rows", "model")}
    assert kept["rows"] == {own["steps"]["rows"]["key"] for own in (champion, newest)}
    assert len(kept["model"]) == 3 and cli("promote", file, "--version", 2).status == 0
    empty = cli("backfill", file, "--from", "2026-02-03", "--to", "2026-02-04")
    assert empty.status == 1 and "version 3" in empty.out and "nothing in its window" in empty.out


def test_gc_frees_the_copies_of_a_buckets_files_that_have_left_the_window(cli, home, monkeypatch):
    def copies():
        return sorted(file.parent.name[-1] for file in home.glob("sources/**/rows.csv"))

    write_days(1, 2, 3)
    upload(monkeypatch, "gs")
    file = toy(path="gs://team/clicks", window=2)
    for day in (2, 3):
        build(file, "rows", day=date(2026, 2, day))
    assert cli("gc", "--delete").status == 0 and copies() == ["1", "2", "3"]  # a run may want them
    for folder in home.glob("sources/**/"):
        os.utime(folder, (0, 0))
    assert cli("gc", "--delete").status == 0 and copies() == ["2", "3"]
    assert build(file, "rows", day=date(2026, 2, 1)).metrics["rows"] == 20


WARM = """
from pathlib import Path
from trainwright import Config, InputError, Recipe, Source, Step

class Options(Config):
    init_from: str | None = None

def learn(config, context):
    if context.options["init_from"]:
        (context.output / "step-00000001.ckpt").touch()
        raise InputError("it is cut off")

steps = [
    Step("model", learn, inputs=["texts"], options=["init_from"]),
    Step("evaluate", lambda *_: {"score": 1}, inputs=["model"]),
]
recipe = Recipe("warm", steps, Path, "score", sources={"texts": Source}, options=Options)
"""


def test_gc_keeps_the_checkpoints_of_todays_warm_start_on_a_query(
    cli, home, warehouse, monkeypatch
):
    Path("warm.py").write_text(WARM)
    settings = {"sources": {"texts": QUERY}, "options": {"init_from": "champion"}}
    file = write_project(Path("p.yaml"), recipe="warm.py:recipe", **settings)
    monkeypatch.setenv("TRAINWRIGHT_PROJECTS", str(file))
    assert cli("run", file, "--date", "2026-02-02").status == 0
    assert "it is cut off" in cli("run", file).err
    monkeypatch.delenv("WAREHOUSE_URL")
    result = cli("gc", "--delete")
    assert result.status == 0 and "warning" not in result.err
    assert len(list(home.glob("store/model/*.partial/*.ckpt"))) == 1
