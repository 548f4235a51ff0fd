-- Set after submission. A job's holds over its experiment's, and that over the spec's.
ALTER TABLE jobs ADD log_days integer;
ALTER TABLE experiment_specs ADD log_days integer;

CREATE TABLE profiles (
  job_id bigint NOT NULL,
  kind text NOT NULL,
  unix_micros bigint NOT NULL,
  json text NOT NULL,
  id bigint GENERATED ALWAYS AS IDENTITY,
  PRIMARY KEY (job_id, kind, id)
);

-- The log patterns that a webhook has been told of, so that it hears of each once for a job.
CREATE TABLE webhook_matches (
  job_id bigint NOT NULL,
  webhook_id bigint NOT NULL,
  pattern_digest text NOT NULL,
  PRIMARY KEY (job_id, webhook_id, pattern_digest)
);

CREATE INDEX notes_by_key ON notes (key);
