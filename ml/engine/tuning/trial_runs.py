from ml.engine.tuning.sweep import log_trials as log_trials
