-- How far the import from each cluster of Determined's has come. Experiments arrive in the order of
-- their numbers, each whole or not at all.
CREATE TABLE imports (
  source text PRIMARY KEY,
  last_experiment bigint NOT NULL DEFAULT 0,
  finished boolean NOT NULL DEFAULT false
);

-- What an import has changed or left behind. It is committed with its subject, so that the report of
-- an interrupted import is still complete.
CREATE TABLE import_findings (source text NOT NULL, problem text NOT NULL, subject text NOT NULL);

-- Clean-up leaves it alone, until someone changes which of its experiment's checkpoints are kept.
ALTER TABLE checkpoints ADD imported boolean NOT NULL DEFAULT false;
