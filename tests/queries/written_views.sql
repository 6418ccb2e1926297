-- Views that the generator does not make, one to a line. Each has the rows that PostgreSQL gives, and no dead letter.

-- A subquery is not computed for a row that does not reach it.
SELECT customer, CASE WHEN tier <> 0 THEN (SELECT count(*) FROM orders WHERE customer = 12 / c.tier) ELSE -1 END AS n FROM customers c
SELECT customer, CASE tier WHEN 0 THEN NULL ELSE (SELECT name FROM customers WHERE customer = 12 / c.tier) END AS other FROM customers c
SELECT customer FROM customers WHERE tier = 0 OR 12 / tier IN (SELECT customer FROM orders)
SELECT customer FROM customers c WHERE tier = 0 OR EXISTS (SELECT 1 FROM stock WHERE quantity > 12 / c.tier)
SELECT customer, CASE WHEN tier > 0 THEN (SELECT sum(n) FROM generate_series(1, 6 / tier) AS n) END AS total FROM customers

-- A subquery's order reaches what depends on it.
SELECT customer, (SELECT CAST(jsonb_agg(x) AS text) FROM (SELECT id, status FROM orders WHERE customer = c.customer ORDER BY total DESC, id DESC LIMIT 3) x) AS latest FROM customers c
WITH sorted(who, number) AS (SELECT customer, id FROM orders ORDER BY id DESC) SELECT who, string_agg(CAST(number AS text), ',') AS ids FROM sorted GROUP BY who
SELECT id, row_number() OVER () AS place FROM (SELECT id FROM orders ORDER BY total, id DESC) x
SELECT * FROM (SELECT id FROM orders ORDER BY total, id DESC) x LIMIT 7

-- Spellings.
SELECT id, doc#>>'{a}' AS a, doc@>'{"a": "new"}' AS is_new FROM (SELECT id, jsonb_build_object('a', status) AS doc FROM orders) x
SELECT CAST(day AS date) AS day, count(o.*) AS n FROM generate_series(DATE '2025-12-28', DATE '2026-01-03', '1 day') AS day LEFT JOIN orders o ON CAST(o.placed AS date) = day GROUP BY 1
SELECT status, count(*) FROM public.orders GROUP BY status ORDER BY count DESC, status COLLATE "C" LIMIT 2
SELECT x.placed FROM (SELECT placed::date FROM orders) x
WITH one AS MATERIALIZED (SELECT customer FROM orders), two AS NOT MATERIALIZED (SELECT * FROM one) SELECT DISTINCT * FROM two
SELECT (SELECT sum(o.total)) AS total FROM orders o

-- A join on a table's whole key, in any order, reads that table's own store.
SELECT a.id, a.line, b.name FROM items a LEFT JOIN items b ON b.line = a.quantity AND b.id = a.id

-- A table further out comes before a column of its name.
SELECT customer FROM customers AS status WHERE EXISTS (SELECT 1 FROM orders WHERE orders.customer = status.customer)
