-- name: read
-- The checkpoints that `choice` picks, each with its session, its blobs and its pending writes.
SELECT
    c.thread_id, c.checkpoint_ns, c.checkpoint_id, c.parent_id, c.versions, c.metadata,
    c.type, c.blob, s.epoch, s.head, s.messages_key,
    (
        SELECT array_agg(b.fields)
        FROM jsonb_each_text(c.versions) AS v, LATERAL (
            SELECT ARRAY[convert_to(channel, 'UTF8'), convert_to(type, 'UTF8'), blob, refs] AS fields
            FROM checkpoint_blobs
            WHERE tenant_id = %(tenant)s AND thread_id = c.thread_id
                AND checkpoint_ns = c.checkpoint_ns
                AND channel = v.key COLLATE "C" AND version = v.value COLLATE "C"
            LIMIT 1
        ) AS b
    ),
    (
        SELECT array_agg(
            ARRAY[
                convert_to(task_id, 'UTF8'), convert_to(channel, 'UTF8'),
                convert_to(type, 'UTF8'), blob, refs
            ]
            ORDER BY task_path, task_id, idx
        )
        FROM checkpoint_writes
        WHERE tenant_id = %(tenant)s AND thread_id = c.thread_id
            AND checkpoint_ns = c.checkpoint_ns AND checkpoint_id = c.checkpoint_id
    )
FROM (SELECT * FROM checkpoints WHERE tenant_id = %(tenant)s AND {choice}) AS c, LATERAL (
    SELECT epoch, head, messages_key
    FROM sessions
    WHERE tenant_id = %(tenant)s AND thread_id = c.thread_id
    LIMIT 1
) AS s
ORDER BY c.checkpoint_id DESC, c.thread_id DESC, c.checkpoint_ns DESC;

-- name: by_id
thread_id = %(thread)s AND checkpoint_ns = %(ns)s AND checkpoint_id = %(id)s;

-- name: latest
thread_id = %(thread)s AND checkpoint_ns = %(ns)s ORDER BY checkpoint_id DESC LIMIT 1;

-- name: head
-- Not the greatest id: ids follow the clocks of machines, and one that is behind would lose a turn.
thread_id = %(thread)s AND checkpoint_ns = '' AND checkpoint_id = (
    SELECT head FROM sessions WHERE tenant_id = %(tenant)s AND thread_id = %(thread)s
);

-- name: page
(%(thread)s::text IS NULL OR thread_id = %(thread)s)
AND (%(ns)s::text IS NULL OR checkpoint_ns = %(ns)s)
AND (%(id)s::text IS NULL OR checkpoint_id = %(id)s)
AND (%(filter)s::jsonb IS NULL OR metadata @> %(filter)s::jsonb)
AND (
    %(before)s::text IS NULL
    OR checkpoint_id <= %(before)s
    AND (checkpoint_id, thread_id, checkpoint_ns) < (%(before)s, %(before_thread)s, %(before_ns)s)
)
ORDER BY checkpoint_id DESC, thread_id DESC, checkpoint_ns DESC
LIMIT %(limit)s;

-- name: write
WITH session AS (
    UPDATE sessions
    SET revision = revision + 1,
        last_active = clock_timestamp(),
        user_ids = CASE
            WHEN %(user_id)s::text IS NULL OR %(user_id)s = ANY(user_ids) THEN user_ids
            ELSE user_ids || %(user_id)s::text
        END,
        agent_id = coalesce(agent_id, %(agent_id)s)
        {changes}
    WHERE tenant_id = %(tenant)s AND thread_id = %(thread)s
    RETURNING revision
), blobs AS (
    INSERT INTO checkpoint_blobs
        (tenant_id, thread_id, checkpoint_ns, channel, version, type, blob, refs)
    SELECT %(tenant)s, %(thread)s, %(ns)s, *
    FROM unnest(
        %(channels)b::text[], %(blob_versions)b::text[],
        %(types)b::text[], %(blobs)b::bytea[], %(refs)b::bytea[]
    )
    ON CONFLICT DO NOTHING
)
INSERT INTO checkpoints (
    tenant_id, thread_id, checkpoint_ns, checkpoint_id, parent_id, run_id, revision,
    versions, metadata, type, blob
)
SELECT
    %(tenant)s, %(thread)s, %(ns)s, %(id)s, %(parent_id)s, %(run_id)s, revision,
    %(versions)s::jsonb, %(metadata)s::jsonb, %(type)s, %(blob)s
FROM session
ON CONFLICT (tenant_id, thread_id, checkpoint_ns, checkpoint_id) DO UPDATE
SET versions = excluded.versions, metadata = excluded.metadata, run_id = excluded.run_id,
    type = excluded.type, blob = excluded.blob;

-- name: advance
, head = %(id)s,
status = coalesce(%(status)s::text, status),
messages_key = coalesce(%(key)s::text, messages_key),
messages = CASE WHEN %(key)s IS NULL THEN messages ELSE %(count)s::integer END,
bytes = coalesce(%(bytes)s::bigint, bytes),
title_type = coalesce(%(title_type)s::text, title_type),
title = coalesce(%(title)s::bytea, title);

-- name: write_pending
INSERT INTO checkpoint_writes (
    tenant_id, thread_id, checkpoint_ns, checkpoint_id, task_id, task_path, revision,
    idx, channel, type, blob, refs
)
SELECT %(tenant)s, %(thread)s, %(ns)s, %(id)s, %(task_id)s, %(task_path)s, %(revision)s::bigint, *
FROM unnest(
    %(slots)b::integer[], %(channels)b::text[],
    %(types)b::text[], %(blobs)b::bytea[], %(refs)b::bytea[]
)
ON CONFLICT (tenant_id, thread_id, checkpoint_ns, checkpoint_id, task_id, idx) DO UPDATE
SET channel = excluded.channel, type = excluded.type, blob = excluded.blob, refs = excluded.refs
WHERE %(replace)s;

-- name: interrupt
UPDATE sessions SET interrupted_at = %(id)s WHERE tenant_id = %(tenant)s AND thread_id = %(thread)s;
