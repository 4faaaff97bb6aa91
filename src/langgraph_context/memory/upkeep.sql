-- name: survey
SELECT
    EXISTS (
        SELECT FROM memories
        WHERE tenant_id = %(tenant)s AND embedder < %(generation)s AND content <> ''
    ) OR EXISTS (SELECT FROM passages WHERE tenant_id = %(tenant)s AND embedder < %(generation)s),
    (SELECT count(*) FROM memories WHERE tenant_id = %(tenant)s AND embedder = %(generation)s),
    measured_rows,
    breadth
FROM (SELECT) AS one
LEFT JOIN vector_indexes ON tenant_id = %(tenant)s AND embedder = %(generation)s;

-- name: waiting
SELECT {id}, content, {speaker} FROM {table} WHERE {selected} LIMIT %(limit)s;

-- name: count_waiting
SELECT count(*) FROM {table} WHERE {selected};

-- name: set_vector
-- A row that is being changed or erased is skipped, since waiting for it could deadlock.
UPDATE {table} SET embedding = %(vector)b::halfvec, embedder = %(generation)s
WHERE tenant_id = %(tenant)s AND {id} = (
    SELECT {id} FROM {table}
    WHERE tenant_id = %(tenant)s AND {id} = %(id)s
      AND content = %(content)s AND embedder + 0 < %(generation)s
    FOR UPDATE SKIP LOCKED
);

-- name: retry_refused
UPDATE {table} SET embedder = 0 WHERE {selected} AND embedder > 0 AND embedding IS NULL;
