"""Gives each trial one MLflow run with its settings and its score, which MLflow can then plot."""

from ml.engine.tracking.client import as_params
from ml.engine.tuning.spaces import values_of
from ml.engine.tuning.sweep import Sweep

_SWEEP, _TRIAL = "trainwright.sweep", "trainwright.trial"
_RUN_STATUSES = {"finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}


def log_trials(sweep: Sweep) -> str | None:
    """Logs those that MLflow lacks. Returns the address of the experiment's runs."""
    from mlflow.entities import Metric

    project, tracker = sweep.project.name, sweep.project.state.tracker
    with tracker.connected() as client:
        experiment = client.get_experiment_by_name(project)
        ids = [experiment.experiment_id] if experiment else []
        runs = client.search_runs(ids, f"tags.`{_SWEEP}` = '{sweep.name}'") if ids else []
        logged = {run.data.tags[_TRIAL]: run.info for run in runs}
        for result in sweep.results():
            status = _RUN_STATUSES[result.status]
            earlier = logged.get(str(result.number))
            if earlier and earlier.status == status:
                continue
            if earlier:  # of a trial that was cut off or failed, and has been run again
                client.delete_run(earlier.run_id)
            tags = {
                _SWEEP: sweep.name,
                _TRIAL: str(result.number),
                "trainwright.reason": result.reason,
            }
            experiment_id, run_id = tracker.start_run(project, str(sweep.day), "trial", tags)
            ids = [experiment_id]
            params = as_params(values_of(result.params))
            metrics = [Metric("score", result.score.value, 0, 0)] if result.score else []
            client.log_batch(run_id, metrics, params)
            client.update_run(run_id, name=f"sweep {sweep.name[:6]}, trial {result.number}")
            client.set_terminated(run_id, status)
    return tracker.page(f"experiments/{ids[0]}/runs") if ids else None
