"""deploy/, as Compose itself resolves it, with each command as a plain process.

Only what containers supply is replaced: host names, ports, folders and the databases' names.
"""

import json
import os
import re
import shutil
import subprocess
import uuid
from contextlib import suppress

import psutil
import pytest
import requests
import yaml

from pipelines.serving.guards import TOKEN_VARIABLE
from tests.pipelines.serving.served import Client, obedient_project
from tests.services.test_postgres import SERVER, query
from tests.support import ROOT, family, free_port, listening, program, wait_for

DEPLOY = ROOT / "deploy"
COMPOSE = shutil.which("docker-compose")
SETTINGS = {
    "PROJECT_DIR": "/srv/team",
    "SERVE_MODEL": "configs/times.yaml",
    "POSTGRES_PASSWORD": "p@ss/word#1",
    TOKEN_VARIABLE: "open sesame",
}
LAUNCH = """mutation($job: String!) { launchRun(executionParams: {selector: {
  repositoryLocationName: "trainwright", repositoryName: "__repository__", jobName: $job}
}) { __typename ... on PythonError { message } } }"""

pytestmark = pytest.mark.skipif(not COMPOSE, reason="docker-compose is not installed")


def resolve(settings):
    command = [COMPOSE, "--env-file", os.devnull, "-f", DEPLOY / "compose.yaml"]
    command += ["config", "--format", "json"]
    return subprocess.run(command, env=settings, capture_output=True, text=True)


def test_it_publishes_on_loopback_only_and_has_no_default_secret():
    services = json.loads(resolve(SETTINGS).stdout)["services"].values()
    ports = {(p["host_ip"], p["published"]) for own in services for p in own.get("ports", ())}
    assert ports == {("127.0.0.1", port) for port in ("3000", "3200", "5000")}
    assert not any("network_mode" in own for own in services)
    for name in SETTINGS:
        refused = resolve(SETTINGS | {name: ""})
        assert refused.returncode and name in refused.stderr


def test_the_image_gets_all_that_the_package_is_built_from():
    lines = re.findall(r"(?m)^COPY (.*) \S+$", (DEPLOY / "Dockerfile").read_text())
    copied = {name for line in lines for name in line.split()}
    assert all((ROOT / name).exists() for name in copied)
    assert copied >= {"pyproject.toml", "README.md", "LICENSE", "trainwright", "ml", "pipelines"}


class Deployment:
    def __init__(self, folder):
        self.services = json.loads(resolve(SETTINGS).stdout)["services"]
        self.folder, self.processes = folder, {}
        self.ports = {port: free_port() for port in ("3000", "3200", "4000", "5000")}
        mark = uuid.uuid4().hex
        self.databases = {name: f"{SERVER}/{name}_{mark}" for name in ("dagster", "mlflow")}
        for statement in (DEPLOY / "databases.sql").read_text().splitlines():
            query(f"{SERVER}/postgres", statement.replace(";", f"_{mark}"))
        for name in ("dagster", "project"):
            (folder / name).mkdir()
        for name in ("dagster.yaml", "workspace.yaml"):
            (folder / "dagster" / name).write_text(self.local((DEPLOY / name).read_text()))

    def local(self, text):
        if database := re.fullmatch(r"postgresql\+psycopg2://postgres@postgres:5432/(\w+)", text):
            return self.databases[database[1]]
        text = re.sub(r"0\.0\.0\.0|mlflow\.localhost|(?<=host: )code", "127.0.0.1", text)
        text = re.sub(r"\b(3000|3200|4000|5000)\b", lambda port: str(self.ports[port[0]]), text)
        return re.sub(r"(?<!\S)/(?=dagster|state|artifacts)", f"{self.folder}/", text)

    def command(self, service, words):
        own = self.services[service]["environment"]
        name, *arguments = map(self.local, words)
        variables = os.environ | {name: self.local(value) for name, value in own.items()}
        return {
            "args": [program(name), *arguments],
            "env": variables,
            "cwd": self.folder / "project",
        }

    def up(self, name):
        """After those that it depends on, and until its own health check passes."""
        if name == "postgres" or name in self.processes:
            return
        service, log = self.services[name], self.folder / f"{name}.log"
        for other in service["depends_on"]:
            self.up(other)
        with log.open("a") as file:
            command = self.command(name, service["command"])
            process = self.processes[name] = subprocess.Popen(**command, stdout=file, stderr=file)

        def is_listening():
            assert process.poll() is None, log.read_text()
            with suppress(psutil.Error):
                return listening(family(process.pid))

        if name != "daemon":
            assert wait_for(is_listening, name) == {"127.0.0.1"}
        if check := service.get("healthcheck"):
            command = self.command(name, check["test"][1:])
            wait_for(lambda: not subprocess.run(**command, capture_output=True).returncode, name)

    def kill(self, name):
        for process in family(self.processes.pop(name).pid):
            with suppress(psutil.Error):
                process.kill()

    def launch(self, job):
        url = f"http://127.0.0.1:{self.ports['3000']}/graphql"
        answer = requests.post(url, json={"query": LAUNCH, "variables": {"job": job}}).json()
        assert answer["data"]["launchRun"] == {"__typename": "LaunchRunSuccess"}

        def status():
            sql = "SELECT status FROM runs ORDER BY id DESC"
            [(last,), *_] = query(self.databases["dagster"], sql)
            return last in ("SUCCESS", "FAILURE") and last

        assert wait_for(status, job) == "SUCCESS"


@pytest.mark.skipif(not SERVER, reason="TRAINWRIGHT_TEST_POSTGRES names no server")
def test_a_run_from_the_ui_reaches_serve_which_outlasts_mlflow(tmp_path):
    """`home` ends its processes."""
    deployment, configs = Deployment(tmp_path), tmp_path / "project/configs"
    obedient_project(configs, factor=1)
    deployment.up("daemon")
    documented = ["trainwright", "run", SETTINGS["SERVE_MODEL"]]
    subprocess.run(**deployment.command("code", documented), check=True)
    deployment.up("serve")
    assert {*deployment.processes, "postgres"} == set(deployment.services)
    client = Client(deployment.ports["3200"], SETTINGS[TOKEN_VARIABLE])
    assert client.predict({"x": 5}).json() == {"predictions": [{"y": 5}], "version": 1}
    assert Client(client.port).predict({"x": 5}).status_code == 401

    obedient_project(configs, factor=2)
    deployment.launch("times_train")
    deployment.launch("times_promote")
    wait_for(lambda: client.health()["version"] == 2, "the promotion")
    aliases = "SELECT alias, version FROM registered_model_aliases"
    assert query(deployment.databases["mlflow"], aliases) == [("champion", 2)]
    assert not list(tmp_path.glob("[ads]*/**/runs.db")) and list(tmp_path.glob("artifacts/*"))
    assert yaml.safe_load((DEPLOY / "dagster.yaml").read_text())["telemetry"] == {"enabled": False}

    deployment.kill("mlflow")
    assert "MLflow" in wait_for(lambda: client.health().get("problem"), "the outage to show")
    assert client.predict({"x": 5}).json() == {"predictions": [{"y": 10}], "version": 2}
    deployment.up("mlflow")
    wait_for(lambda: "problem" not in client.health(), "the outage to pass")
