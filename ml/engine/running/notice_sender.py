"""A script that sends the message in a note through Apprise, and adds to the note how that went."""

import json
import os
import sys
from pathlib import Path

import apprise

_KINDS = {
    "failed": apprise.NotifyType.FAILURE,
    "promoted": apprise.NotifyType.SUCCESS,
    "not_promoted": apprise.NotifyType.WARNING,
}


def send(message: dict[str, str]) -> str | None:
    """What went wrong, in words that hold no part of the URL."""
    variable = message["variable"]
    if not (url := os.environ.get(variable, "").strip()):
        return f"{variable} is not set, so nobody was told"
    services = apprise.Apprise()
    if not services.add(url):
        return f"{variable} holds no URL that Apprise knows, such as slack://… or json://…"
    is_sent = services.notify(
        message["body"], message["title"], _KINDS[message["event"]], apprise.NotifyFormat.TEXT
    )
    return None if is_sent else f"the address in {variable} did not take the message"


if __name__ == "__main__":
    note = Path(sys.argv[1])
    contents = json.loads(note.read_bytes())
    note.write_text(json.dumps({**contents, "problem": send(contents)}))
