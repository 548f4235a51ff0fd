-- The key by which a client finds the trial that it has added. It may hold NUL, which text cannot.
ALTER TABLE jobs ADD trial_key bytea NOT NULL DEFAULT '';
CREATE INDEX jobs_by_trial_key ON jobs (experiment_id, trial_key) WHERE trial_key <> '';
