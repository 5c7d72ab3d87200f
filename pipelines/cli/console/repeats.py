"""A `run` that repeats the last one is answered without Dagster and MLflow, which take seconds.

That holds only while nothing has been written to the database of either. So it takes embedded
ones, whose files show that.
"""

import os
from contextlib import suppress

from ml.engine.base.config import digest
from ml.engine.base.errors import Failure
from ml.engine.base.files import database_stamp, read_note, write_json
from ml.engine.planning.plan import Outcome, Plan
from ml.engine.running.gate import Decision
from ml.engine.running.notices import Notifier
from ml.engine.running.promotion import standing_decision
from ml.engine.running.registration import registration
from ml.engine.running.versions import Versions


class Repeats:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._state = plan, plan.project.state
        self._note = self._state.home / "last_run.json"
        self._runs = self._state.home / "dagster/history/runs/index.db"
        self._runs_before = database_stamp(self._runs)

    def recall(self) -> tuple[dict[str, Outcome], Decision | None] | None:
        """What the run would give, if it is a repeat with nothing to do."""
        project, note = self._plan.project, read_note(self._note, {})
        if note.get("occasion") != self._occasion():
            return None
        if Notifier.of(project).unset() or any(self._state.home.glob("outbox/*")):
            return None
        outcomes = self._plan.outcomes()
        if any(outcome.status != "cached" for outcome in outcomes.values()):
            return None
        if note["version"]:
            outcomes["register"] = registration(project, outcomes["model"].key, note["version"])
        return outcomes, Decision("unchanged", note["verdict"]) if note["verdict"] else None

    def remember(self, outcomes: dict[str, Outcome]) -> None:
        """Call it after a run that worked."""
        project, state = self._plan.project, self._state
        if state.store.url or not state.tracker.is_embedded:
            return
        if database_stamp(self._runs) == self._runs_before:  # Dagster keeps its runs elsewhere
            return
        occasion = self._occasion()  # first, so that no write after the question goes unseen
        version = int(outcomes["register"].metrics["version"]) if "register" in outcomes else None
        note = {"occasion": occasion, "version": version, "verdict": None}
        with suppress(Failure, OSError):  # the run has worked all the same
            if version and not project.is_experiment:
                decision = standing_decision(project, Versions.read(project.name, state), version)
                if decision is None:
                    return
                note["verdict"] = decision.reason
            write_json(self._note, note)

    def _occasion(self) -> str:
        plan, project, state = self._plan, self._plan.project, self._state
        places = project.file.resolve(), state.store.root, state.store.url
        servers = state.tracker.uri, state.tracker.registry_uri, os.environ.get("DAGSTER_HOME")
        settings = project.document.values, project.overrides, project.metric, project.gate
        work = project.name, plan.day, list(plan.wanted), plan.addresses()
        stamps = database_stamp(self._runs), database_stamp(state.tracker.database)
        return digest([str(part) for part in (*places, *servers, *settings, *work, *stamps)])
