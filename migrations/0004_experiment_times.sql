-- The master fills it from each experiment's record, in the same transaction as this file.
ALTER TABLE experiments ADD create_micros bigint NOT NULL DEFAULT 0;
