import os
import uuid

import pytest
import sqlalchemy
import yaml

import trainwright
from tests.engine.planning import test_choosing_data as queries
from tests.support import build, toy_project

SERVER = os.environ.get("TRAINWRIGHT_TEST_POSTGRES")
pytestmark = pytest.mark.skipif(not SERVER, reason="TRAINWRIGHT_TEST_POSTGRES names no server")


def query(url, statement):
    engine = sqlalchemy.create_engine(
        url, isolation_level="AUTOCOMMIT", poolclass=sqlalchemy.NullPool
    )
    with engine.connect() as connection:
        result = connection.execute(sqlalchemy.text(statement))
        return result.all() if result.returns_rows else None


@pytest.fixture
def url():
    name = f"hush_{uuid.uuid4().hex}"
    query(f"{SERVER}/postgres", f"CREATE DATABASE {name}")
    return f"{SERVER}/{name}"


warehouse = queries.warehouse
test_dates = queries.test_a_query_is_dated_windowed_and_the_same_rows_retrain_nothing
test_types = queries.test_a_columns_type_may_show_late_and_the_snapshot_holds_the_rows
test_failures = queries.test_a_failing_query_leaves_the_champion_and_nothing_holds_the_url


def test_its_own_types_and_casts_are_read(warehouse):
    sql = """select text, '{"a": 1}'::jsonb as tags, md5(text)::uuid as key, 1.50 as price,
        array[0.5, 1]::float8[] as taste, 'a'::bytea as raw, day::timestamptz as at
        from texts where day <= :date::date"""
    file = queries.querying(sql=sql, date_column="at")
    first = build(file, "corpus")
    assert first.metrics["rows"] == 40 and len(queries.names(file)) == 4
    assert build(file, "corpus").status == "cached"


def test_a_team_setup_needs_configuration_alone(cli, tmp_path, home, monkeypatch, mlflow_server):
    dagster, mlflow = (f"{SERVER}/{name}_{uuid.uuid4().hex}" for name in ("dagster", "mlflow"))
    for url in (dagster, mlflow):
        query(f"{SERVER}/postgres", f"CREATE DATABASE {url.rpartition('/')[2]}")
    (tmp_path / "team").mkdir()
    settings = {"storage": {"postgres": {"postgres_url": dagster}}, "telemetry": {"enabled": False}}
    (tmp_path / "team/dagster.yaml").write_text(yaml.safe_dump(settings))
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path / "team"))
    (home / "mlflow.db").unlink()
    mlflow_server(mlflow)

    assert cli("run", toy_project(tmp_path, steps={"model": {"offset": 2.0}}), "--json").json[
        "promoted"
    ]
    monkeypatch.setenv("TRAINWRIGHT_HOME", str(tmp_path / "a colleague"))
    file = toy_project(tmp_path, steps={"model": {"offset": 1.0}})
    assert cli("run", file, "--json").json["promoted"]

    assert trainwright.load_model(file).offset == 1
    assert query(dagster, "SELECT status FROM runs") == [("SUCCESS",)] * 4
    assert query(mlflow, "SELECT alias, version FROM registered_model_aliases") == [("champion", 2)]
    assert not list(tmp_path.rglob("mlflow.db")) and not list(tmp_path.rglob("runs.db"))
