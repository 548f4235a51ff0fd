-- Null while the job is live, so that a live job's updates touch none of these indexes.
ALTER TABLE jobs ADD final_phase text GENERATED ALWAYS AS (CASE WHEN NOT live THEN phase END) STORED;
CREATE INDEX finished_jobs ON jobs (final_phase, id) WHERE final_phase IS NOT NULL;
CREATE INDEX finished_jobs_by_owner ON jobs (owner, final_phase, id) WHERE final_phase IS NOT NULL;
CREATE INDEX finished_jobs_by_pool ON jobs (pool, final_phase, id) WHERE final_phase IS NOT NULL;
CREATE INDEX finished_jobs_by_queue ON jobs (queue, final_phase, id) WHERE final_phase IS NOT NULL;
CREATE INDEX finished_jobs_by_age ON jobs (create_micros) WHERE final_phase IS NOT NULL;
-- An index takes no entry above some 2,700 bytes. Only an import could store so long a name.
UPDATE job_specs SET name = left(name, 256) WHERE octet_length(name) > 2000;
CREATE INDEX job_specs_by_name ON job_specs (name) WHERE name <> '';

-- What the ended attempts have used, summed over each block of 1,024 consecutive identifiers.
CREATE TABLE usage_sums (
  block bigint NOT NULL,
  owner text NOT NULL,
  pool text NOT NULL,
  queue text NOT NULL,
  workspace text NOT NULL,
  -- The first start and the last end.
  start_micros bigint NOT NULL,
  end_micros bigint NOT NULL,
  slot_hours double precision NOT NULL,
  gpu_hours double precision NOT NULL,
  attempts bigint NOT NULL,
  starting_hours double precision NOT NULL,
  idle_hours double precision NOT NULL,
  stalled_hours double precision NOT NULL,
  lost_hours double precision NOT NULL
);
CREATE INDEX usage_sums_by_block ON usage_sums (block);

-- The blocks that have changed since they were summed. There is no key, so that no writer ever waits
-- for another.
CREATE TABLE stale_usage (block bigint NOT NULL);
CREATE INDEX stale_usage_by_block ON stale_usage (block);
INSERT INTO stale_usage SELECT DISTINCT id / 1024 FROM attempts;

CREATE FUNCTION mark_usage_stale() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  IF TG_TABLE_NAME = 'jobs' THEN
    INSERT INTO drover.stale_usage SELECT DISTINCT id / 1024 FROM drover.attempts WHERE job_id = NEW.id;
  ELSE
    INSERT INTO drover.stale_usage VALUES (coalesce(NEW.id, OLD.id) / 1024);
  END IF;
  RETURN NULL;
END $$;
CREATE TRIGGER mark_usage_stale AFTER INSERT OR UPDATE OF record, owner ON attempts FOR EACH ROW
  WHEN (NOT NEW.live) EXECUTE FUNCTION mark_usage_stale();
CREATE TRIGGER mark_revived_usage_stale AFTER UPDATE OF live ON attempts FOR EACH ROW
  WHEN (NEW.live AND NOT OLD.live) EXECUTE FUNCTION mark_usage_stale();
CREATE TRIGGER mark_deleted_usage_stale AFTER DELETE ON attempts FOR EACH ROW
  EXECUTE FUNCTION mark_usage_stale();
CREATE TRIGGER mark_usage_stale AFTER UPDATE OF workspace ON jobs FOR EACH ROW
  EXECUTE FUNCTION mark_usage_stale();
