-- name: take_turn
SELECT pg_advisory_xact_lock(hashtext('langgraph_context_queue'));

-- name: found
SELECT to_regnamespace('langgraph_context_queue') IS NOT NULL,
       to_regclass('langgraph_context_queue.installed') IS NOT NULL;

-- name: create_schema
CREATE SCHEMA langgraph_context_queue;

-- name: enter
SET LOCAL search_path = langgraph_context_queue;

-- name: additions
CREATE TABLE installed (migration text NOT NULL);
INSERT INTO installed VALUES ('');
CREATE TABLE served (kind text PRIMARY KEY, until timestamptz NOT NULL);
CREATE INDEX jobs_by_tenant ON procrastinate_jobs ((args ->> 'tenant'), status, priority);
CREATE INDEX jobs_by_subject ON procrastinate_jobs (lock);

-- name: installed
SELECT migration FROM langgraph_context_queue.installed;

-- name: record
UPDATE installed SET migration = %(migration)s;

-- name: notifiers
-- Channels belong to the database, not to a schema: a host's workers would hear these.
SELECT quote_ident(tgname)
FROM pg_trigger JOIN pg_proc ON pg_proc.oid = tgfoid
WHERE tgrelid = 'procrastinate_jobs'::regclass AND prosrc LIKE '%pg_notify%';

-- name: silence
ALTER TABLE procrastinate_jobs DISABLE TRIGGER {trigger};
