-- name: ancestors
-- A checkpoint, then its ancestors as far as the first that has a blob for the channel.
WITH RECURSIVE walk AS (
    SELECT checkpoint_id, parent_id, revision, type, blob, 0 AS depth,
        NULL::text AS seed_type, NULL::bytea AS seed, NULL::bytea AS refs
    FROM checkpoints
    WHERE tenant_id = %(tenant)s AND thread_id = %(thread)s AND checkpoint_ns = %(ns)s
        AND checkpoint_id = %(id)s
    UNION ALL
    SELECT c.checkpoint_id, c.parent_id, c.revision, c.type, c.blob, walk.depth + 1,
        b.type, b.blob, b.refs
    FROM walk
    CROSS JOIN LATERAL (
        SELECT *
        FROM checkpoints
        WHERE tenant_id = %(tenant)s AND thread_id = %(thread)s AND checkpoint_ns = %(ns)s
            AND checkpoint_id = walk.parent_id
        LIMIT 1
    ) AS c
    CROSS JOIN LATERAL (SELECT c.versions ->> %(channel)s::text AS version OFFSET 0) AS v
    LEFT JOIN LATERAL (
        SELECT type, blob, refs
        FROM checkpoint_blobs
        WHERE tenant_id = %(tenant)s AND thread_id = %(thread)s AND checkpoint_ns = %(ns)s
            AND channel = %(channel)s AND version = v.version COLLATE "C"
        LIMIT 1
    ) AS b ON true
    WHERE walk.seed_type IS NULL AND walk.parent_id <> walk.checkpoint_id
)
SELECT checkpoint_id, revision, type, blob, seed_type, seed, refs,
    (SELECT epoch::text FROM sessions WHERE tenant_id = %(tenant)s AND thread_id = %(thread)s)
FROM walk
ORDER BY depth;

-- name: writes
SELECT w.*
FROM unnest(%(ids)b::text[]) AS ancestor (id), LATERAL (
    SELECT checkpoint_id, revision, task_id, type, blob, refs
    FROM checkpoint_writes
    WHERE tenant_id = %(tenant)s AND thread_id = %(thread)s AND checkpoint_ns = %(ns)s
        AND checkpoint_id = ancestor.id COLLATE "C" AND channel = %(channel)s
    ORDER BY task_path, task_id, idx
) AS w;

-- name: blob
SELECT type, blob, refs
FROM checkpoint_blobs
WHERE tenant_id = %(tenant)s AND thread_id = %(thread)s AND checkpoint_ns = %(ns)s
    AND channel = %(channel)s AND version = %(version)s;

-- name: put_blob
INSERT INTO checkpoint_blobs
    (tenant_id, thread_id, checkpoint_ns, channel, version, type, blob, refs)
VALUES (%(tenant)s, %(thread)s, %(ns)s, %(channel)s, %(version)s, %(type)s, %(blob)s, %(refs)s)
ON CONFLICT (tenant_id, thread_id, checkpoint_ns, channel, version) DO UPDATE
SET type = excluded.type, blob = excluded.blob, refs = excluded.refs;
