-- name: lock
-- One at a time to a thread, or a sweep could take a part that a new receipt has just counted on.
SELECT pg_advisory_xact_lock(
    hashtextextended('langgraph_context.receipts ' || %(tenant)s || ' ' || %(thread)s, 0)
);

-- name: calls
SELECT call_id, created_at, user_id, version, type, blob, refs
FROM receipts
WHERE tenant_id = %(tenant)s AND thread_id = %(thread)s AND created_at >= %(cutoff)s
    AND (%(id)s::uuid IS NULL OR call_id = %(id)s)
ORDER BY created_at DESC;

-- name: parts
SELECT digest, type, blob, refs
FROM receipt_parts
WHERE tenant_id = %(tenant)s AND thread_id = %(thread)s AND digest = ANY(
    %(digests)b::bytea[] || ARRAY(
        SELECT unnest(refs)
        FROM receipt_parts
        WHERE tenant_id = %(tenant)s AND thread_id = %(thread)s
            AND digest = ANY(%(digests)b::bytea[])
    )
);

-- name: known
SELECT digest
FROM receipt_parts
WHERE tenant_id = %(tenant)s AND thread_id = %(thread)s AND digest = ANY(%(digests)b::bytea[]);

-- name: add_part
-- A quote is left out if its source has been deleted since the call, or is being deleted now.
INSERT INTO receipt_parts (tenant_id, thread_id, digest, memory_id, source_thread, type, blob, refs)
SELECT %(tenant)s, %(thread)s, %(digest)b, %(memory)s::text, %(source)s::text,
    %(type)s, %(blob)b, %(refs)b::bytea[]
WHERE (%(memory)s::text IS NULL OR EXISTS (
    SELECT FROM memories
    WHERE tenant_id = %(tenant)s AND memory_id = %(memory)s::text
    FOR KEY SHARE SKIP LOCKED
)) AND (%(source)s::text IS NULL OR EXISTS (
    SELECT FROM indexed_logs WHERE tenant_id = %(tenant)s AND thread_id = %(source)s::text
));

-- name: add_receipt
INSERT INTO receipts (tenant_id, thread_id, call_id, created_at, user_id, version, type, blob, refs)
VALUES (
    %(tenant)s, %(thread)s, %(id)s, %(created_at)s, %(user)s, %(version)s,
    %(type)s, %(blob)b, %(refs)b::bytea[]
);

-- name: trim
DELETE FROM receipts
WHERE tenant_id = %(tenant)s AND thread_id = %(thread)s AND (
    created_at < %(cutoff)s
    OR call_id = ANY(ARRAY(
        SELECT call_id
        FROM receipts
        WHERE tenant_id = %(tenant)s AND thread_id = %(thread)s
        ORDER BY created_at DESC
        OFFSET %(keep)s
    ))
);

-- name: sweep
-- EXCEPT is hashed whatever the planner expects of the table, where an anti-join could loop.
WITH named AS (
    SELECT DISTINCT unnest(refs) AS digest
    FROM receipts
    WHERE tenant_id = %(tenant)s AND thread_id = %(thread)s
), parts AS (
    SELECT digest, refs FROM receipt_parts WHERE tenant_id = %(tenant)s AND thread_id = %(thread)s
)
DELETE FROM receipt_parts
WHERE tenant_id = %(tenant)s AND thread_id = %(thread)s AND digest = ANY(ARRAY(
    SELECT digest FROM parts
    EXCEPT SELECT digest FROM named
    EXCEPT SELECT unnest(refs) FROM parts WHERE refs <> '{}' AND digest IN (TABLE named)
));

-- name: due
SELECT DISTINCT thread_id
FROM receipts
WHERE tenant_id = %(tenant)s AND created_at < %(cutoff)s
LIMIT %(most)s::integer;

-- name: threads
SELECT DISTINCT thread_id
FROM receipts
WHERE tenant_id = %(tenant)s AND (%(user)s::text IS NULL OR user_id = %(user)s);

-- name: erase_receipts
DELETE FROM receipts WHERE tenant_id = %(tenant)s AND thread_id = %(thread)s;

-- name: erase_parts
DELETE FROM receipt_parts
WHERE tenant_id = %(tenant)s AND (thread_id = %(thread)s OR source_thread = %(thread)s);
