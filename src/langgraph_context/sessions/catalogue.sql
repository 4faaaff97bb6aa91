-- name: columns
thread_id, user_ids[1], agent_id, title_type, title, created_at, last_active, messages, bytes,
CASE WHEN status = 'unfinished' AND interrupted_at = head THEN 'waiting' ELSE status END,
concat(head, '/', revision), marks;

-- name: find
SELECT {columns}
FROM sessions
WHERE tenant_id = %(tenant)s AND thread_id = %(thread)s AND head IS NOT NULL;

-- name: page
SELECT {columns}
FROM sessions
WHERE tenant_id = %(tenant)s AND head IS NOT NULL
    AND (%(user_id)s::text IS NULL OR %(user_id)s = ANY(user_ids))
    AND (%(idle_since)s::timestamptz IS NULL OR last_active <= %(idle_since)s)
    AND (
        %(after_time)s::timestamptz IS NULL
        OR (last_active, thread_id) < (%(after_time)s, %(after_thread)s::text)
    )
ORDER BY last_active DESC, thread_id DESC
LIMIT %(limit)s::bigint;

-- name: thread_ids
SELECT thread_id
FROM sessions
WHERE tenant_id = %(tenant)s AND (%(user_id)s::text IS NULL OR %(user_id)s = ANY(user_ids));

-- name: users
SELECT user_ids FROM sessions WHERE tenant_id = %(tenant)s AND thread_id = %(thread)s;

-- name: mark
UPDATE sessions SET marks = (marks || %(marks)s::jsonb) - %(removed)s::text[]
WHERE tenant_id = %(tenant)s AND thread_id = %(thread)s AND head IS NOT NULL;

-- name: backdate
UPDATE sessions
SET created_at = %(created_at)s,
    last_active = %(last_active)s,
    title_type = coalesce(%(title_type)s::text, title_type),
    title = coalesce(%(title)s::bytea, title),
    user_ids = coalesce(%(user_ids)s::text[], user_ids)
WHERE tenant_id = %(tenant)s AND thread_id = %(thread)s;
