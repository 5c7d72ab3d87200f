"""A server on loopback that takes Apprise's `json://` messages."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import wait_for

SECRET = "s3cret-token"


class Webhook:
    def __init__(self):
        self.messages = []
        self.answers = threading.Event()
        self.answers.set()
        webhook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                webhook.messages.append(json.loads(body))
                webhook.answers.wait()
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"json://127.0.0.1:{self._server.server_port}/{SECRET}?rto=600"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answers.set()
        self._server.shutdown()
        self._server.server_close()

    def take(self, count):
        """Waits for that many messages, and returns all that have come since the last call."""
        wait_for(lambda: len(self.messages) >= count, f"{count} messages")
        messages, self.messages = self.messages, []
        return messages
