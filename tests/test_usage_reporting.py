import os
import subprocess
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from tests.support import program, write_project


@pytest.mark.slow
def test_the_hubs_usage_reporting_is_off(tmp_path):
    agents = []

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            agents.append(self.headers["User-Agent"])
            self.send_error(404)

        do_HEAD = do_POST = do_GET

    encoder = {"encoder": {"hub": "team/encoder"}}
    file = write_project(tmp_path / "p.yaml", recipe="text", preset="smoke", sources=encoder)
    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        Thread(target=hub.serve_forever, daemon=True).start()
        own = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        own |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        command = [program("trainwright"), "run", file, "--select", "pretrained"]
        done = subprocess.run(command, env=own, capture_output=True, text=True)
        hub.shutdown()
    assert "cannot be fetched" in done.stderr and agents
    assert [agent for agent in agents if "torch/" in agent] == []  # as it would, when reporting
