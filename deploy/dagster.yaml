storage:
  postgres:
    postgres_url: {env: DAGSTER_POSTGRES_URL}
# On the volume that the runs and the webserver share.
local_artifact_storage:
  module: dagster.core.storage.root
  class: LocalArtifactStorage
  config: {base_dir: /state/dagster}
compute_logs:
  module: dagster.core.storage.local_compute_log_manager
  class: LocalComputeLogManager
  config: {base_dir: /state/dagster/logs}
telemetry: {enabled: false}
nux: {enabled: false}
concurrency:
  runs: {max_concurrent_runs: 3}
run_monitoring: {enabled: true, free_slots_after_run_end_seconds: 60}
