-- name: census
SELECT count(*), coalesce(avg(cardinality(terms)), 0)::float8 FROM {table} WHERE {selected};

-- name: nearest
-- Exact. No index can serve this order, as each is on a cast of the column.
-- Only addresses are sorted, since copying whole rows would take longer than the distances.
SELECT {columns}, -distance
FROM (
    SELECT ctid AS address, embedding <#> %(vector)b::halfvec AS distance
    FROM {table}
    WHERE {selected} AND embedder = {generation:d} AND embedding IS NOT NULL
    ORDER BY distance
    LIMIT {limit:d}
) AS near, LATERAL (SELECT * FROM {table} WHERE ctid = address LIMIT 1) AS found;

-- name: nearest_by_index
-- The tenant and the generation are in the text, where the planner matches the index's predicate.
SELECT {columns}, -(embedding <#> %(vector)b::halfvec)
FROM {table}
WHERE {selected} AND embedder = {generation:d}
ORDER BY {indexed} <#> {wanted}
LIMIT {limit:d};

-- name: matching
-- BM25 over the selected rows alone, as a share of what a row with every term once would get.
-- bm25.py has the same formula for a thread's own log.
WITH hits AS MATERIALIZED (
    SELECT {id} AS id, term, cardinality(terms) AS length,
           cardinality(array_positions(terms, term)) AS frequency
    FROM {table}, unnest(%(terms)s::integer[]) AS term
    WHERE {selected} AND terms && %(terms)s::integer[] AND term = ANY (terms)
), weights AS MATERIALIZED (
    SELECT term, ln(%(smoothed_rows)s::float8 / least(greatest(count(id), 1) + 0.5, %(smoothed_rows)s - 1)) AS weight
    FROM unnest(%(terms)s::integer[]) AS term LEFT JOIN hits USING (term)
    GROUP BY term
), best AS (
    SELECT id, sum(
        weight * frequency * (%(k1)s + 1)
        / (frequency + %(k1)s * (1 - %(b)s + %(b)s * length / %(mean_length)s::float8))
    ) / (SELECT sum(weight) FROM weights) AS words
    FROM hits JOIN weights USING (term)
    GROUP BY id
    ORDER BY id = ANY (%(near)s) DESC, words DESC, id
    LIMIT {limit:d}
)
SELECT found.*, words
FROM best, LATERAL (
    SELECT {columns},
           CASE WHEN embedder = %(generation)s THEN -(embedding <#> %(vector)b::halfvec) END
    FROM {table}
    WHERE {selected} AND {id} = best.id
    LIMIT 1
) AS found;
