"""A team's own Dagster deployment, with a project in the middle. It is loaded from its folder."""

import json
import os
from pathlib import Path

import dagster as dg

import trainwright
from trainwright.definitions import for_projects

# Each step's process would otherwise spend seconds on these imports.
FORKING = {"forkserver": {"preload_modules": ["dagster", "lightning", "mlflow"]}}


class Shelf(dg.ConfigurableIOManager):
    def handle_output(self, context, obj):
        Path("shelf").mkdir(exist_ok=True)
        Path("shelf", context.step_key).write_text(json.dumps(obj))

    def load_input(self, context):
        return json.loads(Path("shelf", "__".join(context.asset_key.path)).read_text())


@dg.asset(key_prefix="warehouse")
def readings() -> list:
    return [[f"row-{n}", n / 61, 2 * n / 61] for n in range(61)]


@dg.asset(key_prefix="warehouse")
def export(readings: list) -> int:
    Path("data").mkdir(exist_ok=True)
    Path("data/rows.csv").write_text("".join(f"{name},{x},{y}\n" for name, x, y in readings))
    return len(readings)


@dg.asset(deps=[dg.AssetKey(["toy", "register"])])
def forecast(context: dg.AssetExecutionContext) -> dict:
    event = context.instance.get_latest_materialization_event(dg.AssetKey(["toy", "register"]))
    version = event.asset_materialization.metadata["version"].value
    model = trainwright.load_model(f"models:/toy/{version}")
    return {"version": version, "at 0.5": model.predict(0.5), "process": os.getpid()}


defs = dg.Definitions.merge(
    for_projects(["toy.yaml"]),
    dg.Definitions(
        assets=[readings, export, forecast],
        resources={"io_manager": Shelf()},
        executor=dg.multiprocess_executor.configured(
            {"max_concurrent": 2, "start_method": FORKING}
        ),
    ),
)
