-- name: enter
-- Procrastinate's functions name no schema. The timeout keeps a locked queue from holding a thread.
SET LOCAL search_path = langgraph_context_queue; SET LOCAL lock_timeout = '5s';

-- name: is_installed
SELECT to_regclass('langgraph_context_queue.procrastinate_jobs') IS NOT NULL;

-- name: is_served
SELECT FROM served WHERE kind = %(kind)s AND until > now();

-- name: serve
INSERT INTO served (kind, until)
SELECT kind, now() + make_interval(secs => %(seconds)s)
FROM unnest(%(kinds)s::text[]) AS kind
ORDER BY kind
ON CONFLICT (kind) DO UPDATE SET until = excluded.until;

-- name: failure
SELECT coalesce(args ->> 'cause', 'Its worker died.')
FROM procrastinate_jobs
WHERE lock = %(subject)s AND status = 'failed' AND args -> 'details' ->> 'digest' = %(digest)s;

-- name: send
-- Fair queueing. A priority is a round, counted downwards. A job goes in the round now being served,
-- or in the one after its tenant's last waiting job, so each round holds one job of each tenant.
-- Each lane has its own rounds, and a job that awaits a retry is left behind by them.
INSERT INTO procrastinate_jobs (queue_name, task_name, lock, args, priority)
SELECT %(kind)s, %(kind)s, %(subject)s, %(arguments)s, least(
    (
        SELECT coalesce(max(priority), 0) FROM procrastinate_jobs
        WHERE status = 'todo' AND queue_name = ANY (%(lane)s)
          AND (scheduled_at IS NULL OR scheduled_at <= now())
    ),
    (
        SELECT min(priority) - 1 FROM procrastinate_jobs
        WHERE args ->> 'tenant' = %(tenant)s AND status = 'todo' AND queue_name = ANY (%(lane)s)
    )
)
WHERE NOT EXISTS (
    SELECT FROM procrastinate_jobs
    WHERE lock = %(subject)s AND (status = 'todo' OR (status = 'doing' AND %(unless_running)s))
);

-- name: hold
-- The weakest lock that makes an erasure wait.
SELECT FROM procrastinate_jobs
WHERE id = %(job_id)s AND attempts = %(attempt)s AND status = 'doing'
FOR KEY SHARE;

-- name: note_cause
UPDATE procrastinate_jobs
SET args = args || jsonb_build_object('cause', %(cause)s::text)
WHERE id = %(job_id)s AND attempts = %(attempt)s;

-- name: rescue
-- A death counts as an attempt, or a job that kills its worker would kill them all.
UPDATE procrastinate_jobs AS job
SET attempts = attempts + 1,
    args = args - 'cause',
    status = (CASE WHEN attempts + 1 < %(attempts)s THEN 'todo' ELSE 'failed' END)::procrastinate_job_status
WHERE status = 'doing' AND NOT EXISTS (
    SELECT FROM procrastinate_workers
    WHERE id = job.worker_id AND last_heartbeat > now() - make_interval(secs => %(seconds)s)
);

-- name: forget_failures
DELETE FROM procrastinate_jobs AS job
WHERE status IN ('failed', 'aborted') AND NOT EXISTS (
    SELECT FROM procrastinate_events WHERE job_id = job.id AND at > now() - interval '1 day'
);

-- name: erase
DELETE FROM procrastinate_jobs
WHERE args ->> 'tenant' = %(tenant)s
  AND (%(thread)s::text IS NULL OR args ->> 'thread_id' = %(thread)s);

-- name: backlog
SELECT kind,
       coalesce(bool_or(until > now()), false),
       count(*) FILTER (WHERE status = 'todo'),
       count(*) FILTER (WHERE status = 'doing'),
       count(*) FILTER (WHERE status IN ('failed', 'aborted')),
       (array_agg(args ->> 'cause' ORDER BY id DESC) FILTER (WHERE args ? 'cause'))[1]
FROM unnest(%(kinds)s::text[]) WITH ORDINALITY AS kinds (kind, place)
LEFT JOIN served USING (kind)
LEFT JOIN procrastinate_jobs ON queue_name = kind
GROUP BY kind, place
ORDER BY place;
