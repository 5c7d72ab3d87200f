"""`run --force STEP`. Stored work never changes, so the step gets a new key, which then stays."""

import uuid
from collections.abc import Collection

from ml.engine.base.errors import ProjectError
from ml.engine.planning.keys import forced_note, key_before_forcing
from ml.engine.planning.plan import Plan


def force(plan: Plan, steps: Collection[str]) -> None:
    """Changes the plan's keys. The same command carries on a rebuild that it did not finish."""
    project = plan.project
    store = project.state.store
    wanted = [name for name in project.steps if name in plan.wanted]
    for name in steps:
        if name not in wanted:
            raise ProjectError(f"--force takes one of {', '.join(wanted)}, not '{name}'")
    code = project.code.imported and project.code.imported.digest
    notes = {}
    for name in wanted:
        if name not in steps:
            continue
        file = forced_note(name, key_before_forcing(plan.nodes[name]))
        note = store.read_note(project.name, file, {})
        goal = plan.nodes[wanted[-1]]
        if note.get("goal") != [goal.key, code] or store.find(goal.name, goal.key):
            note = {"mark": uuid.uuid4().hex[:12]}
            store.write_note(project.name, file, note)
            plan.work_out_keys()
        notes[file] = note
    for file, note in notes.items():
        store.write_note(project.name, file, {**note, "goal": [plan.nodes[wanted[-1]].key, code]})
