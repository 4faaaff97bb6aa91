-- name: read
SELECT * FROM langgraph_context.read_checkpoint(%(tenant)s, %(thread)s, %(ns)s, %(id)s);

-- name: page
SELECT found.*
FROM (
    SELECT thread_id, checkpoint_ns, checkpoint_id
    FROM checkpoints
    WHERE tenant_id = %(tenant)s
        AND (%(thread)s::text IS NULL OR thread_id = %(thread)s)
        AND (%(ns)s::text IS NULL OR checkpoint_ns = %(ns)s)
        AND (%(id)s::text IS NULL OR checkpoint_id = %(id)s)
        AND (%(filter)s::jsonb IS NULL OR metadata @> %(filter)s::jsonb)
        AND (
            %(before)s::text IS NULL
            OR checkpoint_id <= %(before)s AND (checkpoint_id, thread_id, checkpoint_ns)
                < (%(before)s, %(before_thread)s, %(before_ns)s)
        )
    ORDER BY checkpoint_id DESC, thread_id DESC, checkpoint_ns DESC
    LIMIT %(limit)s
) AS c, read_checkpoint(%(tenant)s, c.thread_id, c.checkpoint_ns, c.checkpoint_id) AS found
ORDER BY c.checkpoint_id DESC, c.thread_id DESC, c.checkpoint_ns DESC;
