"""A project's versions as MLflow has them: the aliases, each one's verdict, and any hold.

Every move of the champion goes through here, so that no version goes on saying that it is live.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, cast

from ml.engine.base.errors import ProjectError
from ml.engine.project.state import State
from ml.engine.running.gate import Decision, Verdict
from ml.engine.store.store import Lock
from ml.engine.tracking.client import LONGEST_TAG
from ml.engine.tracking.registry import (
    CHALLENGER,
    CHAMPION,
    DECISION,
    DISPUTED,
    EXPERIMENT,
    HOLD,
    JUDGED,
    REASON,
    no_versions,
    registered_model,
    versions,
)

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion

PAGE = "comparison.html"
_ROLES = ("candidate", "champion", "start")


def registry_lock(name: str, state: State) -> Lock:
    """MLflow has no compare-and-set, for versions or for aliases."""
    return state.store.project_lock(name, "registry")


class Versions:
    def __init__(self, name: str, client: MlflowClient | None) -> None:
        self.name = name
        model = registered_model(client, name) if client else None
        self.all = versions(client, name) if client and model else {}
        """By number, oldest first."""
        self.aliases = {alias: int(n) for alias, n in model.aliases.items()} if model else {}
        self._hold: str | None = model.tags.get(HOLD) if model else None

    @staticmethod
    def read(name: str, state: State) -> Versions:
        if state.tracker.is_unused:
            return Versions(name, None)
        with state.tracker.connected() as client:
            return Versions(name, client)

    @property
    def champion(self) -> ModelVersion | None:
        return self.all.get(self.aliases.get(CHAMPION, 0))

    @property
    def candidates(self) -> list[int]:
        return [n for n, version in self.all.items() if version.tags[EXPERIMENT] != "true"]

    @property
    def hold(self) -> str | None:
        """Why the gate may not move the champion, if it may not."""
        if self._hold or not self._is_overruled:
            return self._hold
        return f"version {self.aliases[CHAMPION]} was made champion by hand"

    @property
    def last_decision(self) -> Decision | None:
        """On the newest version that has one."""
        judged = [n for n, version in self.all.items() if DECISION in version.tags]
        if not judged:
            return None
        tags = self.all[judged[-1]].tags
        details = {key.removeprefix(f"{DECISION}."): value for key, value in tags.items()}
        return Decision(
            cast(Verdict, tags[DECISION]),
            tags.get(REASON, ""),
            {role: float(details[role]) for role in _ROLES if role in details},
            int(details["samples"]) if "samples" in details else None,
            version=judged[-1],
        )

    def numbered(self, number: int) -> ModelVersion:
        if number not in self.all:
            choices = ", ".join(map(str, self.all)) or "none"
            raise ProjectError(f"{self.name} has no version {number}; it has {choices}")
        return self.all[number]

    @property
    def _is_overruled(self) -> bool:
        """The alias is not where the verdicts put it, so a person has moved it in MLflow."""
        if self.champion is None:
            return False
        is_chosen = self.champion.tags.get(DECISION, "promoted") == "promoted"
        return not is_chosen or bool(self._promoted_after(self.aliases[CHAMPION]))

    def _promoted_after(self, number: int) -> list[int]:
        return [n for n, v in self.all.items() if n > number and v.tags.get(DECISION) == "promoted"]


class Registrar(Versions):
    """Changes them too. A verdict is tagged last, or a crash would look like a move by hand."""

    def __init__(self, name: str, client: MlflowClient) -> None:
        super().__init__(name, client)
        self._client = client

    @staticmethod
    @contextmanager
    def locked(name: str, state: State) -> Iterator[Registrar]:
        with registry_lock(name, state), state.tracker.connected() as client:
            registrar = Registrar(name, client)
            if registrar._is_overruled:
                registrar.choose(registrar.aliases[CHAMPION])
            yield registrar

    def enact(self, number: int, decision: Decision, judged: str | None) -> None:
        """`judged` names the rules by which it stands. Without that, it is judged again."""
        version = self.all[number]
        details = {
            "reason": decision.reason,
            "samples": decision.samples,
            "interval": decision.interval and list(decision.interval),
            "page": decision.page and f"runs:/{version.run_id}/{PAGE}",
            **decision.scores,
        }
        self.tag(number, dict.fromkeys(key for key in version.tags if key.startswith(DECISION)))
        self.tag(number, {f"{DECISION}.{key}": value for key, value in details.items()})
        if decision.verdict == "promoted":
            self._crown(number, by_hand=False)
        elif decision.verdict in ("lost", "held"):
            self._client.set_registered_model_alias(self.name, CHALLENGER, str(number))
        self.tag(number, {DISPUTED: decision.disputed_since, DECISION: decision.verdict})
        self.tag(number, {JUDGED: judged})

    def choose(self, number: int) -> str:
        """Makes it the champion by hand, and holds it. The gate's findings stay in its tags."""
        tags = self.numbered(number).tags
        former = self.aliases.get(CHAMPION)
        instead = f", in place of version {former}" if former and former != number else ""
        reason = f"version {number} is made champion by hand{instead}"
        self.set_hold(f"version {number} was made champion by hand")
        if tags.get(DECISION) in ("lost", "refused"):
            self.tag(number, {f"{DECISION}.overruled": tags.get(REASON)})
        self._crown(number, by_hand=True)
        for earlier in self.all:
            if earlier <= number:  # its data is accepted with it
                self.tag(earlier, {DISPUTED: None})
        self.tag(number, {REASON: reason, DECISION: "promoted"})
        return reason

    def set_hold(self, cause: str) -> None:
        if not self.all:
            raise no_versions(self.name)
        self._client.set_registered_model_tag(self.name, HOLD, cause)
        self._hold = cause

    def release(self) -> None:
        self._client.delete_registered_model_tag(self.name, HOLD)
        self._hold = None

    def tag(self, number: int, tags: Mapping[str, object]) -> None:
        """In order. `None` deletes a tag."""
        own = self.all[number].tags
        for key, value in tags.items():
            if value is not None:
                own[key] = str(value)[:LONGEST_TAG]
                self._client.set_model_version_tag(self.name, str(number), key, own[key])
            elif own.pop(key, None) is not None:
                self._client.delete_model_version_tag(self.name, str(number), key)

    def _crown(self, number: int, by_hand: bool) -> None:
        former = self.aliases.get(CHAMPION)
        if self.aliases.get(CHALLENGER) == number:
            self._client.delete_registered_model_alias(self.name, CHALLENGER)
        self._client.set_registered_model_alias(self.name, CHAMPION, str(number))
        self.aliases[CHAMPION] = number
        for other in self.all.keys() & {former, *self._promoted_after(number)} - {number}:
            how = "was chosen by hand" if by_hand else "won"
            reason = f"version {other} was the champion until version {number} {how}"
            # Earlier releases repeated the reason under a name for each setting of the gate.
            copies = [key for key in self.all[other].tags if key.startswith("trainwright.gate.")]
            self.tag(other, {REASON: reason, **dict.fromkeys(copies)})
            if by_hand or other > number:
                self.tag(other, {DECISION: "replaced"})
