"""Records for a model with a base: each is a `text`, or `messages` with `role` and `content`."""

import json
from collections.abc import Mapping
from typing import Any

from ml.reading.delimited import folded
from ml.reading.parsing import BadRecord
from ml.reading.records import Record
from ml.reading.values import as_list, as_text, is_missing

MESSAGES, TOOLS, ASSISTANT = "messages", "tools", "assistant"
_ROLES = ("system", "developer", "user", ASSISTANT, "tool")


def tidied(record: Mapping[str, Any], *text_columns: str) -> Record:
    """The conversation alone, in one form for every kind of file, or else the text alone."""
    given = {folded(str(name)): value for name, value in record.items() if not is_missing(value)}
    if MESSAGES in given:
        if not (turns := as_list(given[MESSAGES], MESSAGES)):
            raise BadRecord(f"its '{MESSAGES}' is empty")
        tools = {TOOLS: as_list(given[TOOLS], TOOLS)} if TOOLS in given else {}
        return {MESSAGES: [_turn(turn, place) for place, turn in enumerate(turns, 1)], **tools}
    for name in text_columns:
        if folded(name) in given:
            return {text_columns[0]: as_text(given[folded(name)], name)}
    others = f"; it has {', '.join(given):.200}" if given else ""
    raise BadRecord(f"it has neither '{MESSAGES}' nor '{text_columns[0]}'{others}")


def parted(turns: list[Record]) -> tuple[list[Record], list[Record]]:
    """The turns before the assistant's last, and those from there on."""
    answers = [place for place, turn in enumerate(turns) if turn["role"] == ASSISTANT]
    if not answers:
        raise BadRecord(f"its '{MESSAGES}' has no turn of the {ASSISTANT} to learn from")
    return turns[: answers[-1]], turns[answers[-1] :]


def learnt_bytes(record: Mapping[str, Any], text_column: str) -> int:
    if MESSAGES not in record:
        return len(as_text(record[text_column], text_column).encode())
    answers = (turn for turn in record[MESSAGES] if turn["role"] == ASSISTANT)
    return sum(len((turn["content"] or json.dumps(turn)).encode()) for turn in answers)


def _turn(turn: Any, place: int) -> Record:
    name = f"message {place}"
    if not isinstance(turn, Mapping) or "role" not in turn:
        raise BadRecord(f"{name} should have a 'role' and a 'content', and is {turn!r:.60}")
    role = as_text(turn["role"], "role").strip().lower()
    if role not in _ROLES:
        raise BadRecord(f"{name} has the role '{role:.40}'; use one of {', '.join(_ROLES)}")
    if role == ASSISTANT and place == 1:
        raise BadRecord(f"{name} is the {ASSISTANT}'s, and answers nothing")
    content = turn.get("content")
    if isinstance(content, list) and all(isinstance(p, Mapping) and p.get("text") for p in content):
        content = "".join(as_text(part["text"], "content") for part in content)
    own = {key: value for key, value in turn.items() if value is not None}  # Parquet adds those
    own |= {"role": role, "content": as_text(content, "content")}
    if role == ASSISTANT and not (own["content"] or own.get("tool_calls")):
        raise BadRecord(f"{name}, of the {ASSISTANT}, is empty")
    return own
