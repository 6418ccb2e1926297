totals_{r}
SELECT g, count(*) AS n, count(v) AS vs, sum(v) AS total, avg(v) AS mean, min(v) AS low, max(w) AS high FROM {r} GROUP BY g

distincts_{r}
SELECT g, count(DISTINCT v) AS n, sum(DISTINCT v) AS total, avg(DISTINCT d) AS mean, count(DISTINCT w) FILTER (WHERE v > 0) AS ws FROM {r} GROUP BY g

everything_t
SELECT count(*) AS n, sum(d) AS total, min(w) AS low, max(d) AS high FROM t

spread_{r}
SELECT g, var(d) AS sample, var_pop(v) AS whole, bool_and(v > -4) AS each, bool_or(v > 3) AS one FROM {r} GROUP BY g
SELECT g, (sum(d * d) - sum(d) * sum(d) / count(d)) / (count(d) - 1) AS sample, avg(v * v) - avg(v) * avg(v) AS whole, min(v > -4) AS each, max(v > 3) AS one FROM {r} GROUP BY g

ordered_{r}
SELECT g, first_value(v) AS oldest, last_value(w) AS newest, last_value(id ORDER BY v DESC NULLS LAST) AS pick, array_agg(v ORDER BY w NULLS FIRST) AS vs FROM {r} GROUP BY g
SELECT g, json_group_array(v ORDER BY seq) ->> 0 AS oldest, json_group_array(w ORDER BY seq DESC) ->> 0 AS newest, json_group_array(id ORDER BY v NULLS FIRST, seq DESC) ->> 0 AS pick, json_group_array(v ORDER BY w NULLS FIRST, seq) AS vs FROM {r} GROUP BY g

first_seen_{r}
SELECT g, array_agg(DISTINCT w) AS ws, array_agg(DISTINCT w ORDER BY w DESC) AS sorted FROM {r} GROUP BY g
SELECT g, json_group_array(w ORDER BY seq) AS ws, json_group_array(w ORDER BY w DESC NULLS FIRST) AS sorted FROM (SELECT g, w, min(seq) AS seq FROM {r} GROUP BY g, w) GROUP BY g

having_{r}
SELECT w, v % 2 AS parity, sum(v) * 2 AS twice FROM {r} WHERE d < 1 GROUP BY w, v % 2 HAVING sum(v) > 1

histogram_{r}
SELECT n, count(*) AS groups, max(total) AS best FROM totals_{r} GROUP BY n

pairs_{r}
SELECT DISTINCT g, w FROM {r}

unnested_{r}
WITH x AS (SELECT g, unnest([v, v + 1]) AS u FROM {r}) SELECT u, count(*) AS n, min(g) AS low FROM x GROUP BY u
SELECT u, count(*) AS n, min(g) AS low FROM (SELECT g, v AS u FROM {r} UNION ALL SELECT g, v + 1 FROM {r}) GROUP BY u

-- A stream over `s`, and a keyed table over `t`. A row with v = 0 fails, and is left out.
rows_{r}
SELECT id, upper(w) AS w, 12 / v AS share FROM {r} WHERE g <> 'b'
SELECT id, upper(w) AS w, 12 / v AS share FROM {r} WHERE g <> 'b' AND v IS NOT 0

keyless
SELECT g FROM t UNION ALL SELECT w FROM s WHERE v > 2

mixed
SELECT g, count(*) AS n, min(v) AS low FROM (SELECT g, v FROM s UNION ALL SELECT w, total FROM (SELECT w, sum(v) AS total FROM t GROUP BY w)) GROUP BY g

-- The source `again` reads the topic of `totals_t`.
relayed
SELECT g, n, total FROM again
SELECT g, n, total FROM totals_t
