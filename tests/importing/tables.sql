-- A stand-in for Determined's database: the columns that the importer reads, and the few more that
-- rows need in order to be accepted by the real one. It has the rows that a new installation has.
CREATE TABLE cluster_id (cluster_id text);

CREATE TABLE users (id int, username text, display_name text, password_hash text,
  admin bool DEFAULT false, active bool DEFAULT false, remote bool DEFAULT false);
CREATE TABLE agent_user_groups (user_id int, uid int, gid int, user_ text, group_ text);
CREATE TABLE groups (id int, group_name text, user_id int);
CREATE TABLE user_group_membership (group_id int, user_id int);
CREATE TABLE roles (id int, role_name text);
CREATE TABLE role_assignment_scopes (id int, scope_workspace_id int);
CREATE TABLE role_assignments (group_id int, role_id int, scope_id int);
INSERT INTO users (id, username, admin, active) VALUES (1, 'admin', true, true), (2, 'determined', false, true);
INSERT INTO roles VALUES (4, 'Viewer'), (5, 'Editor'), (8, 'GenAIUser');
INSERT INTO role_assignment_scopes VALUES (1, NULL);

CREATE TABLE workspaces (id int, name text, user_id int, archived bool DEFAULT false, uid int, gid int,
  user_ text, group_ text, default_compute_pool text, default_aux_pool text, checkpoint_storage_config jsonb);
CREATE TABLE projects (id int PRIMARY KEY, name text, key text, workspace_id int, user_id int,
  description text, notes jsonb, archived bool DEFAULT false);
CREATE TABLE rp_workspace_bindings (workspace_id int, pool_name text, valid bool);
CREATE TABLE task_config_policies (workspace_id int, workload_type text, last_updated_by int,
  constraints jsonb, invariant_config jsonb);
INSERT INTO workspaces (id, name, user_id) VALUES (1, 'Uncategorized', 1);
INSERT INTO projects (id, name, workspace_id, user_id) VALUES (1, 'Uncategorized', 1, 1);

CREATE TABLE jobs (job_id text, job_type text);
CREATE TABLE experiments (id serial PRIMARY KEY, job_id text, owner_id int, project_id int, state text,
  config jsonb, model_definition bytea, notes text, progress float8, start_time timestamptz,
  end_time timestamptz, archived bool DEFAULT false, unmanaged bool DEFAULT false, external_experiment_id text);
CREATE TABLE experiment_snapshots (experiment_id int PRIMARY KEY, version int, content jsonb);
CREATE TABLE runs (id serial PRIMARY KEY, experiment_id int, project_id int, state text, hparams jsonb,
  start_time timestamptz, end_time timestamptz, last_activity timestamptz, restart_id int DEFAULT 0,
  restarts int DEFAULT 0, warm_start_checkpoint_id int, external_run_id text, log_retention_days smallint,
  log_policy_matched text, archived bool DEFAULT false);
CREATE INDEX ON runs (experiment_id);
CREATE TABLE trials_v2 (run_id int PRIMARY KEY, request_id text, seed int);
CREATE TABLE runs_metadata (run_id int PRIMARY KEY, metadata jsonb);
CREATE TABLE metrics (trial_id int, trial_run_id int DEFAULT 0, total_batches int, partition_type text,
  metric_group text, metrics jsonb, end_time timestamptz, archived bool DEFAULT false);
CREATE INDEX ON metrics (trial_id, total_batches, trial_run_id);

CREATE TABLE tasks (task_id text, task_type text, start_time timestamp);
CREATE TABLE run_id_task_id (run_id int, task_id text, PRIMARY KEY (run_id, task_id));
CREATE TABLE task_logs (id bigserial, task_id text, timestamp timestamp, rank_id smallint, level text, log bytea);
CREATE INDEX ON task_logs (task_id);
CREATE TABLE trial_logs (id bigserial, trial_id int, timestamp timestamp, rank_id smallint, level text,
  log bytea, message bytea);
CREATE INDEX ON trial_logs (trial_id);

CREATE TABLE checkpoints_v2 (id bigserial PRIMARY KEY, uuid uuid UNIQUE, task_id text, state text,
  report_time timestamptz, metadata jsonb, resources jsonb, size bigint, storage_id int);
CREATE TABLE run_checkpoints (run_id int, checkpoint_id uuid UNIQUE, PRIMARY KEY (run_id, checkpoint_id));
CREATE TABLE storage_backend (id int, shared_fs_id int, directory_id int, s3_id int, gcs_id int, azure_id int);
CREATE TABLE storage_backend_shared_fs (id int, host_path text, storage_path text, propagation text);
CREATE TABLE storage_backend_directory (id int, container_path text);
CREATE TABLE storage_backend_s3 (id int, bucket text, prefix text, endpoint_url text, access_key text, secret_key text);
CREATE TABLE storage_backend_gcs (id int, bucket text, prefix text);
CREATE TABLE storage_backend_azure (id int, container text, connection_string text, account_url text, credential text);

CREATE TABLE models (id int, name text, user_id int, workspace_id int, description text, notes text,
  labels text[], metadata jsonb, archived bool DEFAULT false, creation_time timestamptz, last_updated_time timestamptz);
CREATE TABLE model_versions (model_id int, version int, checkpoint_uuid uuid, user_id int, name text,
  comment text, notes text, labels text[], metadata jsonb, creation_time timestamptz, last_updated_time timestamptz);
CREATE TABLE templates (name text, workspace_id int, config jsonb);

-- The importer only asks whether these have rows.
CREATE TABLE webhooks (url text, webhook_type text);
CREATE TABLE user_sessions (token_type text, revoked_at timestamp);
CREATE TABLE trial_source_infos ();
CREATE TABLE workspace_namespace_bindings ();
