-- Consecutive lines of one kind from one of an attempt's two report files. The master moves the rows
-- of `metrics` here and drops that table, in the same transaction as this file.
-- master/store/metric_chunk.h has the encoding of the last three columns.
CREATE TABLE metric_chunks (
  job_id bigint NOT NULL,
  attempt_id bigint NOT NULL,
  first_offset bigint NOT NULL,
  last_offset bigint NOT NULL,
  low_step bigint NOT NULL,
  high_step bigint NOT NULL,
  line_count integer NOT NULL,
  -- A full chunk is never merged with later lines.
  is_full boolean NOT NULL,
  kind text NOT NULL,
  lines bytea NOT NULL,
  names jsonb NOT NULL,
  series bytea NOT NULL,
  PRIMARY KEY (job_id, kind, attempt_id, last_offset)
) WITH (toast_tuple_target = 8160);
-- Uncompressed, so that one metric's part can be read without the rest.
ALTER TABLE metric_chunks ALTER series SET STORAGE EXTERNAL;

-- The size of a job's chunks, and each metric's value at its highest step, as a ListMetricsResponse.
CREATE TABLE job_metrics (
  job_id bigint PRIMARY KEY,
  bytes bigint NOT NULL,
  latest bytea NOT NULL
) WITH (fillfactor = 70);

DROP TABLE metric_blocks;
