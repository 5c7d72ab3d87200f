# For a `dagster dev` without DAGSTER_HOME, which would otherwise report its usage.
telemetry: {enabled: false}
nux: {enabled: false}
