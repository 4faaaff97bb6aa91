-- name: standings
-- Nothing tells a run that is under way from one that was cut off, except how long it is silent.
SELECT thread_id, user_ids, concat(head, '/', revision, '/', md5(marks::text)),
    status = 'unfinished' AND interrupted_at IS DISTINCT FROM head
        AND last_active > now() - interval '2 minutes',
    (
        -- A bare max could be planned as a walk back through all of the tenant's receipts.
        SELECT max(created_at + interval '0')
        FROM receipts
        WHERE receipts.tenant_id = sessions.tenant_id AND receipts.thread_id = sessions.thread_id
    )
FROM sessions
WHERE tenant_id = %(tenant)s AND thread_id = ANY(%(threads)s::text[]) AND head IS NOT NULL;
