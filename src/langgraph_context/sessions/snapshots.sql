-- name: insert
WITH session AS (
    UPDATE sessions
    SET revision = revision + 1,
        user_ids = CASE
            WHEN %(user_id)s::text IS NULL OR %(user_id)s = ANY(user_ids) THEN user_ids
            ELSE user_ids || %(user_id)s::text
        END
    WHERE tenant_id = %(tenant)s AND thread_id = %(thread)s
)
INSERT INTO snapshots (
    tenant_id, thread_id, snapshot_id, created_at, reason, token_count, messages,
    caption_type, caption, type, blob, refs, checksum
)
VALUES (
    %(tenant)s, %(thread)s, %(id)s, %(created_at)s, %(reason)s, %(token_count)s, %(messages)s,
    %(caption_type)s, %(caption)s, %(type)s, %(blob)s, %(refs)s, %(checksum)s
);

-- name: rows
SELECT snapshot_id, created_at, reason, token_count, messages,
    caption_type, caption, type, blob, refs, checksum
FROM snapshots
WHERE tenant_id = %(tenant)s AND thread_id = %(thread)s
    AND starts_with(snapshot_id::text, %(prefix)s)
ORDER BY created_at DESC
LIMIT %(limit)s::integer;

-- name: count
SELECT count(*) FROM snapshots WHERE tenant_id = %(tenant)s AND thread_id = %(thread)s;

-- name: delete
DELETE FROM snapshots
WHERE tenant_id = %(tenant)s AND thread_id = %(thread)s AND snapshot_id = %(id)s;

-- name: roll
DELETE FROM snapshots
WHERE tenant_id = %(tenant)s AND thread_id = %(thread)s AND reason <> 'manual' AND (
    created_at < %(cutoff)s
    OR snapshot_id = ANY(ARRAY(
        SELECT snapshot_id
        FROM snapshots
        WHERE tenant_id = %(tenant)s AND thread_id = %(thread)s AND reason <> 'manual'
        ORDER BY created_at DESC
        OFFSET %(keep)s
    ))
);

-- name: threads_due
SELECT thread_id
FROM snapshots
WHERE tenant_id = %(tenant)s AND reason <> 'manual'
GROUP BY thread_id
HAVING count(*) > %(keep)s OR min(created_at) < %(cutoff)s;
