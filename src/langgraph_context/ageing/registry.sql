-- name: policy
SELECT policy FROM ageing_policies WHERE tenant_id = %(tenant)s;

-- name: set_policy
INSERT INTO ageing_policies (tenant_id, policy) VALUES (%(tenant)s, %(policy)s::jsonb)
ON CONFLICT (tenant_id) DO UPDATE SET policy = excluded.policy;

-- name: drop_policy
DELETE FROM ageing_policies WHERE tenant_id = %(tenant)s;

-- name: archives
SELECT location FROM archives WHERE tenant_id = %(tenant)s ORDER BY used_at DESC;

-- name: remember
INSERT INTO archives (tenant_id, location) VALUES (%(tenant)s, %(location)s)
ON CONFLICT (tenant_id, location) DO UPDATE SET used_at = excluded.used_at;

-- name: forget
DELETE FROM archives WHERE tenant_id = %(tenant)s AND location = %(location)s;
