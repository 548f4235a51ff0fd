-- A `record` or `spec` column holds the drover.v1 message of the table's name. The other columns
-- repeat what queries filter by. There are no foreign keys: one writer commits whole batches.

-- One row. Every batch updates it, and is refused unless it carries this epoch and the next
-- batch number.
CREATE TABLE cluster (
  -- The server and table that this row was last led on, which a restore from a dump changes.
  home text,
  id text NOT NULL,
  -- Signs what needs no storing, such as a task's token.
  signing_key text NOT NULL DEFAULT gen_random_uuid()::text || gen_random_uuid(),
  epoch bigint NOT NULL DEFAULT 0,
  batch bigint NOT NULL DEFAULT 0,
  last_job bigint NOT NULL DEFAULT 0,
  last_experiment bigint NOT NULL DEFAULT 0,
  last_attempt bigint NOT NULL DEFAULT 0,
  only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row)
);
INSERT INTO cluster (id) VALUES (gen_random_uuid());

-- Users, groups, workspaces and agents' keys. Nothing is deleted, and revisions are committed in
-- their order, so a reader catches up by asking for the later ones.
CREATE TABLE directory (
  key text PRIMARY KEY,
  revision bigserial UNIQUE,
  record bytea NOT NULL
);

CREATE TABLE tokens (
  -- SHA-256 is enough for a random token, and the token itself is never stored.
  digest text PRIMARY KEY,
  id text NOT NULL UNIQUE,
  kind text NOT NULL CHECK (kind IN ('user', 'session', 'agent', 'join')),
  name text NOT NULL,
  expire_micros bigint NOT NULL,
  record bytea NOT NULL
);
CREATE INDEX tokens_by_name ON tokens (name);

CREATE TABLE audit (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  unix_micros bigint NOT NULL,
  name text NOT NULL,
  refused boolean NOT NULL,
  record bytea NOT NULL
);

CREATE TABLE agents (
  name text PRIMARY KEY,
  record bytea NOT NULL
);

-- A row is committed before its machine is asked for.
CREATE TABLE instances (
  name text PRIMARY KEY,
  pool text NOT NULL,
  -- The end is zero while it is live.
  start_micros bigint NOT NULL,
  end_micros bigint NOT NULL,
  price_per_hour double precision NOT NULL,
  record bytea NOT NULL
);
CREATE INDEX instances_by_end ON instances (end_micros);

CREATE TABLE queues (
  pool text NOT NULL,
  name text NOT NULL,
  record bytea NOT NULL,
  PRIMARY KEY (pool, name)
);

CREATE TABLE past_usage (
  pool text NOT NULL,
  owner text NOT NULL,
  record bytea NOT NULL,
  PRIMARY KEY (pool, owner)
);

CREATE TABLE objects (
  key text PRIMARY KEY,
  record bytea NOT NULL
);

CREATE TABLE job_specs (
  digest text PRIMARY KEY,
  labels jsonb NOT NULL,
  -- -2 leaves it to the master's settings.
  log_retention_days integer NOT NULL,
  name text NOT NULL,
  spec bytea NOT NULL
);
CREATE INDEX job_specs_by_label ON job_specs USING gin (labels) WHERE labels <> '[]';

CREATE TABLE jobs (
  id bigint PRIMARY KEY,
  -- Zero for a job that is not a trial.
  experiment_id bigint NOT NULL,
  pool text NOT NULL,
  queue text NOT NULL,
  owner text NOT NULL,
  workspace text NOT NULL,
  phase text NOT NULL,
  live boolean NOT NULL,
  spec_digest text NOT NULL,
  record bytea NOT NULL
) WITH (fillfactor = 80);
CREATE INDEX jobs_live ON jobs (id) WHERE live;
CREATE INDEX jobs_by_workspace ON jobs (workspace, id);
CREATE INDEX jobs_by_experiment ON jobs (experiment_id, id) WHERE experiment_id > 0;

CREATE TABLE attempts (
  id bigint PRIMARY KEY,
  job_id bigint NOT NULL,
  agent text NOT NULL,
  owner text NOT NULL,
  pool text NOT NULL,
  queue text NOT NULL,
  slot_millis integer NOT NULL,
  on_gpus boolean NOT NULL,
  -- Unix time. The end is zero while it is live.
  start_micros bigint NOT NULL,
  end_micros bigint NOT NULL,
  live boolean NOT NULL,
  record bytea NOT NULL,
  -- These two belong to retention.
  logs_dropped boolean NOT NULL DEFAULT false,
  metrics_dropped boolean NOT NULL DEFAULT false
) WITH (fillfactor = 80);
CREATE INDEX attempts_live ON attempts (id) WHERE live;
CREATE INDEX attempts_by_end ON attempts (end_micros) WHERE NOT live;
CREATE INDEX attempts_by_job ON attempts (job_id, id);

CREATE TABLE experiment_specs (
  id bigint PRIMARY KEY,
  labels jsonb NOT NULL,
  metric text NOT NULL,
  name text NOT NULL,
  spec bytea NOT NULL,
  archived boolean NOT NULL DEFAULT false,
  -- What has been changed around the core, which holds over the spec.
  edits bytea NOT NULL DEFAULT ''
);

CREATE TABLE experiments (
  id bigint PRIMARY KEY,
  pool text NOT NULL,
  queue text NOT NULL,
  owner text NOT NULL,
  workspace text NOT NULL,
  phase text NOT NULL,
  live boolean NOT NULL,
  record bytea NOT NULL
) WITH (fillfactor = 80);
CREATE INDEX experiments_live ON experiments (id) WHERE live;

-- What each submission returned, so that a repeated one returns the same.
CREATE TABLE receipts (
  owner text NOT NULL,
  key text NOT NULL,
  record bytea NOT NULL,
  PRIMARY KEY (owner, key)
);

CREATE TABLE checkpoints (
  id text PRIMARY KEY,
  position bigint GENERATED ALWAYS AS IDENTITY,
  job_id bigint NOT NULL,
  experiment_id bigint NOT NULL,
  attempt_id bigint NOT NULL,
  report_offset bigint NOT NULL,
  step bigint NOT NULL,
  record bytea NOT NULL,
  -- Its name if that is a UUID, by which it can be found too.
  alias text NOT NULL,
  -- The remaining columns belong to clean-up.
  state text NOT NULL DEFAULT 'stored' CHECK (state IN ('stored', 'deleting', 'deleted')),
  -- Clean-up has seen it since its trial finished.
  reviewed boolean NOT NULL DEFAULT false,
  -- An experiment starts from it, so it is never cleaned up.
  pinned boolean NOT NULL DEFAULT false
);
CREATE INDEX checkpoints_by_alias ON checkpoints (alias, position) WHERE alias <> '';
CREATE INDEX checkpoints_by_job ON checkpoints (job_id, position);
CREATE INDEX checkpoints_by_experiment ON checkpoints (experiment_id, position)
  WHERE experiment_id > 0;
CREATE INDEX checkpoints_to_review ON checkpoints (job_id) WHERE experiment_id > 0 AND NOT reviewed;
CREATE INDEX checkpoints_to_delete ON checkpoints (position) WHERE state = 'deleting';

-- Pieces of an attempt's output. A resent piece may overlap others. In order of their ends they
-- leave no gap, and readers skip what they already have.
CREATE TABLE logs (
  attempt_id bigint NOT NULL,
  end_offset bigint NOT NULL,
  unix_micros bigint NOT NULL,
  data bytea NOT NULL,
  PRIMARY KEY (attempt_id, end_offset)
);

CREATE TABLE metrics (
  job_id bigint NOT NULL,
  attempt_id bigint NOT NULL,
  -- Where the line ends in the report file.
  report_offset bigint NOT NULL,
  kind text NOT NULL,
  name text NOT NULL,
  step bigint NOT NULL,
  value double precision NOT NULL,
  unix_micros bigint NOT NULL,
  PRIMARY KEY (job_id, attempt_id, report_offset, kind, name)
);
CREATE INDEX metrics_by_name ON metrics (job_id, kind, name, step) INCLUDE (value);

-- Training metrics again, summed over each 256 steps, so that a long curve is read from few rows.
CREATE TABLE metric_blocks (
  job_id bigint NOT NULL,
  name text NOT NULL,
  block bigint NOT NULL,
  attempt_id bigint NOT NULL,
  -- Below 1e290. A sum that overflows is an error, and NaN is above every number.
  finite boolean NOT NULL,
  last_step bigint NOT NULL,
  points bigint NOT NULL,
  total double precision,
  low double precision NOT NULL,
  high double precision NOT NULL,
  PRIMARY KEY (job_id, name, block, attempt_id, finite)
) WITH (fillfactor = 80);

-- Averages over the period that ends at `unix_seconds`. A subject is "pool/NAME" or "job/12".
CREATE TABLE activity (
  subject text NOT NULL,
  unix_seconds bigint NOT NULL,
  slots real NOT NULL,
  slots_used real NOT NULL,
  -- Null without GPUs.
  utilization real,
  memory_bytes real,
  PRIMARY KEY (subject, unix_seconds)
);
CREATE INDEX activity_by_time ON activity (unix_seconds);

-- A context exists once its row in `contexts` does, which is written after its chunks.
CREATE TABLE contexts (
  digest text PRIMARY KEY,
  chunks integer NOT NULL
);
CREATE TABLE context_chunks (
  digest text NOT NULL,
  position integer NOT NULL,
  data bytea NOT NULL,
  PRIMARY KEY (digest, position)
);
ALTER TABLE context_chunks ALTER data SET STORAGE EXTERNAL;

CREATE TABLE webhooks (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  digest text NOT NULL UNIQUE,
  -- Empty for all.
  workspace text NOT NULL,
  phases text[] NOT NULL,
  last_error text NOT NULL DEFAULT '',
  record bytea NOT NULL
);

-- Messages for webhooks. Each is committed together with the end that it tells of.
CREATE TABLE outbox (
  id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
  webhook_id bigint NOT NULL,
  reference text NOT NULL,
  tries integer NOT NULL DEFAULT 0,
  due timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX outbox_by_webhook ON outbox (webhook_id, due);

CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  IF TG_OP = 'INSERT' OR OLD.phase <> NEW.phase THEN
    INSERT INTO drover.outbox (webhook_id, reference)
    SELECT id, TG_ARGV[0] || NEW.id FROM drover.webhooks
    WHERE workspace IN ('', NEW.workspace) AND NEW.phase = ANY (phases);
  END IF;
  RETURN NULL;
END $$;
CREATE TRIGGER announce AFTER INSERT OR UPDATE ON jobs FOR EACH ROW
  WHEN (NEW.experiment_id = 0 AND NEW.phase IN ('completed', 'failed', 'canceled'))
  EXECUTE FUNCTION announce('job/');
CREATE TRIGGER announce AFTER INSERT OR UPDATE ON experiments FOR EACH ROW
  WHEN (NOT NEW.live) EXECUTE FUNCTION announce('experiment/');

CREATE TABLE notes (
  id bigint GENERATED ALWAYS AS IDENTITY,
  about text NOT NULL,
  key text COLLATE "C" NOT NULL,
  json text NOT NULL,
  owner text NOT NULL,
  revision bigint NOT NULL DEFAULT 1,
  create_micros bigint NOT NULL,
  update_micros bigint NOT NULL,
  PRIMARY KEY (about, key)
);
CREATE INDEX notes_of_workspaces ON notes (key) WHERE about LIKE 'workspace/%';
