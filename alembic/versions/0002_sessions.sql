-- Each step of a graph costs one call of these: one round trip, with plans that the server keeps
-- even behind a pooler. They run with the caller's rights, so row-level security binds them.

-- name: save_step
-- Stores any of: messages and links, a checkpoint with its blobs, a task's pending writes.
-- The outcome is 'saved'; 'stale', if the caller left out rows that may since have been deleted;
-- or 'overtaken' or 'deleted', if a guarded checkpoint does not follow the thread's head.
CREATE FUNCTION save_step(
    tenant text, thread text, step jsonb, contents json, OUT outcome text, OUT current_epoch uuid
)
LANGUAGE plpgsql SET search_path = langgraph_context SET enable_seqscan = off AS $$
DECLARE
    ns text := step ->> 'ns';
    id text := step ->> 'id';
    session record;
    part record;
BEGIN
    PERFORM set_config('langgraph_context.tenant', '=' || tenant, true);
    LOOP
        SELECT epoch, revision, head, amendment INTO session
        FROM sessions WHERE tenant_id = tenant AND thread_id = thread FOR UPDATE;
        EXIT WHEN FOUND;
        INSERT INTO sessions (tenant_id, thread_id) VALUES (tenant, thread) ON CONFLICT DO NOTHING;
    END LOOP;
    current_epoch := session.epoch;
    outcome := CASE
        WHEN (step ->> 'epoch')::uuid <> session.epoch THEN 'stale'
        WHEN NOT step ? 'follows' THEN 'saved'
        WHEN step -> 'follows' ? concat(session.head, session.amendment) THEN 'saved'
        WHEN session.head IS NULL THEN 'deleted'
        ELSE 'overtaken'
    END;
    IF outcome <> 'saved' THEN
        RETURN;
    END IF;

    SELECT * INTO part
    FROM json_to_record(contents)
        AS (messages json, links json, blobs json, writes json, checkpoint json);

    IF part.messages IS NOT NULL THEN
        INSERT INTO session_messages (tenant_id, thread_id, digest, identity, checksum, type, blob)
        SELECT tenant, thread, * FROM json_to_recordset(part.messages)
            AS (digest bytea, identity bytea, checksum bigint, type text, blob bytea)
        ON CONFLICT DO NOTHING;
    END IF;

    IF part.links IS NOT NULL THEN
        INSERT INTO session_links (tenant_id, thread_id, digest, parent, message)
        SELECT tenant, thread, * FROM json_to_recordset(part.links)
            AS (digest bytea, parent bytea, message bytea)
        ON CONFLICT DO NOTHING;
    END IF;

    IF part.blobs IS NOT NULL THEN
        INSERT INTO checkpoint_blobs
            (tenant_id, thread_id, checkpoint_ns, channel, version, type, blob, refs)
        SELECT tenant, thread, ns, * FROM json_to_recordset(part.blobs)
            AS (channel text, version text, type text, blob bytea, refs bytea)
        ON CONFLICT DO NOTHING;
    END IF;

    IF part.writes IS NOT NULL THEN
        INSERT INTO checkpoint_writes (
            tenant_id, thread_id, checkpoint_ns, checkpoint_id, task_id, task_path, revision,
            idx, channel, type, blob, refs
        )
        SELECT tenant, thread, ns, id, step ->> 'task_id', step ->> 'task_path',
            CASE WHEN (step -> 'by_run')::boolean THEN session.revision ELSE 0 END, *
        FROM json_to_recordset(part.writes)
            AS (idx integer, channel text, type text, blob bytea, refs bytea)
        ON CONFLICT (tenant_id, thread_id, checkpoint_ns, checkpoint_id, task_id, idx) DO UPDATE
        SET channel = excluded.channel, type = excluded.type, blob = excluded.blob,
            refs = excluded.refs
        WHERE (step -> 'replace')::boolean;
    END IF;

    IF step ? 'interrupted_at' THEN
        UPDATE sessions SET interrupted_at = step ->> 'interrupted_at'
        WHERE tenant_id = tenant AND thread_id = thread;
    END IF;

    IF part.checkpoint IS NULL THEN
        RETURN;
    END IF;

    INSERT INTO checkpoints (
        tenant_id, thread_id, checkpoint_ns, checkpoint_id, parent_id, run_id, revision,
        versions, metadata, type, blob
    )
    SELECT tenant, thread, ns, id, step ->> 'parent_id', step -> 'metadata' ->> 'run_id',
        session.revision + 1, step -> 'versions', step -> 'metadata', *
    FROM json_to_record(part.checkpoint) AS (type text, blob bytea)
    ON CONFLICT (tenant_id, thread_id, checkpoint_ns, checkpoint_id) DO UPDATE
    SET versions = excluded.versions, metadata = excluded.metadata, run_id = excluded.run_id,
        type = excluded.type, blob = excluded.blob;

    -- Only the head speaks for the session. Outside a run, that is the one with the greatest id.
    IF ns <> '' OR NOT (step ? 'follows' OR step ? 'leads') AND id < session.head COLLATE "C" THEN
        step := step - 'session';
    END IF;
    UPDATE sessions AS s
    SET (head, amendment, status, messages_key, messages, bytes, title_type, title) = (
            SELECT head, amendment, status, messages_key, messages, bytes, title_type, title
            FROM jsonb_populate_record(s, coalesce(step -> 'session', '{}'))
        ),
        revision = revision + 1,
        last_active = clock_timestamp(),
        agent_id = coalesce(agent_id, step ->> 'agent_id'),
        user_ids = CASE
            WHEN step ->> 'user_id' <> ALL(user_ids) AND step ->> 'user_id' IS NOT NULL
            THEN user_ids || (step ->> 'user_id')
            ELSE user_ids
        END
    WHERE tenant_id = tenant AND thread_id = thread;
END
$$;

-- name: read_checkpoint
-- A checkpoint with its blobs and pending writes. With no id it is a subgraph's newest, or else the
-- thread's head: ids follow the clocks of machines, and one that is behind would lose a turn.
CREATE FUNCTION read_checkpoint(tenant text, thread text, ns text, id text)
RETURNS TABLE (
    thread_id text, checkpoint_ns text, checkpoint_id text, parent_id text,
    versions jsonb, metadata jsonb, type text, blob bytea,
    epoch text, head text, messages_key text, blobs bytea[], writes bytea[]
)
LANGUAGE plpgsql SET search_path = langgraph_context SET enable_seqscan = off AS $$
#variable_conflict use_column
BEGIN
    PERFORM set_config('langgraph_context.tenant', '=' || tenant, true);
    IF id IS NULL AND ns <> '' THEN
        SELECT checkpoint_id INTO id
        FROM checkpoints WHERE tenant_id = tenant AND thread_id = thread AND checkpoint_ns = ns
        ORDER BY checkpoint_id DESC LIMIT 1;
    END IF;
    RETURN QUERY
    SELECT thread, ns, c.checkpoint_id, c.parent_id, c.versions, c.metadata, c.type, c.blob,
        s.epoch::text, concat(s.head, s.amendment), s.messages_key,
        (
            SELECT array_agg(b.fields)
            FROM jsonb_each_text(c.versions) AS v, LATERAL (
                SELECT ARRAY[convert_to(channel, 'UTF8'), convert_to(type, 'UTF8'), blob, refs]
                FROM checkpoint_blobs
                WHERE tenant_id = tenant AND thread_id = thread AND checkpoint_ns = ns
                    AND channel = v.key AND version = v.value
                LIMIT 1
            ) AS b (fields)
        ),
        (
            SELECT array_agg(
                ARRAY[
                    convert_to(task_id, 'UTF8'), convert_to(channel, 'UTF8'),
                    convert_to(type, 'UTF8'), blob, refs
                ]
                ORDER BY task_path, task_id, idx
            )
            FROM checkpoint_writes AS w
            WHERE tenant_id = tenant AND thread_id = thread AND checkpoint_ns = ns
                AND w.checkpoint_id = c.checkpoint_id
        )
    FROM sessions AS s, LATERAL (
        SELECT * FROM checkpoints
        WHERE tenant_id = tenant AND thread_id = thread AND checkpoint_ns = ns
            AND checkpoint_id = coalesce(id, CASE WHEN ns = '' THEN s.head END)
        LIMIT 1
    ) AS c
    WHERE s.tenant_id = tenant AND s.thread_id = thread;
END
$$;
