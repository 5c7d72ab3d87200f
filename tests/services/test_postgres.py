import os
import uuid

import pytest
import sqlalchemy
import yaml

import trainwright
from tests.support import toy_project

SERVER = os.environ.get("TRAINWRIGHT_TEST_POSTGRES")


def query(url, statement):
    engine = sqlalchemy.create_engine(
        url, isolation_level="AUTOCOMMIT", poolclass=sqlalchemy.NullPool
    )
    with engine.connect() as connection:
        result = connection.execute(sqlalchemy.text(statement))
        return result.all() if result.returns_rows else None


@pytest.mark.skipif(not SERVER, reason="TRAINWRIGHT_TEST_POSTGRES names no PostgreSQL server")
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
