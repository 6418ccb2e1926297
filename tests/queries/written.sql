-- Queries that the generator does not make, one to a line. Each gives what it gives in PostgreSQL.
-- The order is compared if the line ends with a semicolon.

-- In ORDER BY, only a bare name means an output column.
SELECT -id AS id FROM orders ORDER BY id + 0;
SELECT coalesce(customer, 0) AS customer, id FROM orders ORDER BY customer IS NULL, id;
SELECT customer, sum(total) AS total FROM orders GROUP BY customer ORDER BY sum(total) DESC, customer;
SELECT customer, max(id) AS id FROM orders GROUP BY customer ORDER BY min(id);
SELECT DISTINCT lower(status) FROM orders ORDER BY lower(status);
SELECT o.placed::date AS placed FROM orders o ORDER BY o.placed;
SELECT id::text FROM orders ORDER BY orders.id;
SELECT id FROM orders o ORDER BY (SELECT max(quantity) FROM items i WHERE i.id = o.id), id;
SELECT DISTINCT ON (1) customer, id FROM orders ORDER BY customer, id;
SELECT * FROM orders ORDER BY -id;
SELECT status AS s, count(*) FROM orders GROUP BY s ORDER BY count(*) + 1, s;

-- Only LATERAL sees the tables to its left.
SELECT id, (SELECT count(*) FROM orders, (SELECT * FROM items WHERE items.id = orders.id) s) FROM orders WHERE id < 9
SELECT id, z FROM orders JOIN customers USING (customer), LATERAL (SELECT customer + 1 AS z) q

-- A subquery is run only for the rows that need it.
SELECT CASE WHEN id < 0 THEN (SELECT line FROM items WHERE items.id >= orders.id) END FROM orders
SELECT coalesce(id, (SELECT line FROM items WHERE items.id >= orders.id)) FROM orders
SELECT CASE WHEN id % 2 <> 0 THEN (SELECT max(line) / (orders.id % 2) FROM items) END FROM orders
SELECT (SELECT name FROM customers WHERE orders.id % 2 <> 0 AND customer = 2 / (orders.id % 2)) FROM orders

-- Subqueries of other kinds.
SELECT count(*) FILTER (WHERE id IN (SELECT id FROM items)), count(*) FILTER (WHERE id IN (SELECT line FROM items)) FROM orders
SELECT id FROM orders WHERE id = ANY (ARRAY(SELECT line FROM items))
SELECT id FROM orders WHERE total > ALL (SELECT total FROM orders WHERE customer = 3 AND total IS NOT NULL)
SELECT id, total <= ANY (SELECT price FROM items WHERE items.id = orders.id) FROM orders
SELECT count(*) FROM orders WHERE (id, customer) NOT IN (SELECT id, customer FROM orders WHERE id % 2 = 0)
SELECT id FROM orders WHERE (id, customer) IN (SELECT id, line FROM items UNION SELECT customer, customer FROM customers)
WITH c AS (SELECT customer % 7 AS k, sum(total) AS s FROM orders GROUP BY 1) SELECT id, (SELECT s FROM c WHERE c.k = o.id) FROM orders o

-- Names.
SELECT id AS id, id > ANY (SELECT line FROM items) AS later FROM orders
SELECT "a" FROM (SELECT id AS "A", total AS "a" FROM orders) q
SELECT line FROM (SELECT o.*, i.line FROM orders o JOIN items i ON o.id = i.id) q
SELECT o.id, i.id FROM orders o JOIN items i ON i.line = o.id EXCEPT SELECT 1 AS a, 1 AS b
SELECT * FROM orders NATURAL JOIN items
SELECT * FROM orders FULL JOIN customers USING (customer) FULL JOIN totals USING (customer)

-- What is pushed down keeps the answer.
SELECT id, name FROM orders o LEFT JOIN customers USING (customer) ORDER BY o.id LIMIT 10 OFFSET 3;
SELECT id FROM orders WHERE (customer, id) > (5, 3) ORDER BY customer, id LIMIT 10;
SELECT id FROM orders WHERE customer > 5 OR (customer = 5 AND id > 3) ORDER BY customer, id LIMIT 10;
SELECT id, line FROM items WHERE (id, line) IN ((1, 1), (2, 2), (3, 1))
SELECT id FROM orders o LEFT JOIN customers c ON c.customer = o.customer WHERE c.customer = 5
SELECT id FROM orders o LEFT JOIN customers c ON c.customer = o.customer WHERE c.customer IS NULL
SELECT * FROM (SELECT id FROM orders UNION ALL SELECT customer FROM customers) q WHERE id = 3
SELECT id FROM orders ORDER BY id OFFSET (2) ROWS FETCH FIRST (3) ROWS ONLY;

-- Aggregates and functions of rows or sets, which the generator of expressions does not make. Doubles are rounded, since their sums depend on the order.
SELECT line, round(stddev(weight)::numeric, 9), round(stddev_pop(weight)::numeric, 9), round(stddev_samp(quantity)::numeric, 9) FROM items GROUP BY line
SELECT line, round(variance(weight)::numeric, 9), round(var_pop(price)::numeric, 6), round(var_samp(quantity)::numeric, 9) FROM items GROUP BY line
SELECT id, round(stddev(weight)::numeric, 9), round(var_pop(weight)::numeric, 9), round(corr(weight, quantity)::numeric, 9) FROM items GROUP BY id
SELECT line, round(covar_pop(weight, quantity)::numeric, 9), round(covar_samp(weight, quantity)::numeric, 9), regr_count(weight, quantity) FROM items GROUP BY line
SELECT id, round(regr_slope(weight, quantity)::numeric, 9), round(regr_intercept(weight, quantity)::numeric, 9), round(regr_r2(weight, quantity)::numeric, 9) FROM items GROUP BY id
SELECT id, round(regr_avgx(weight, quantity)::numeric, 9), round(regr_avgy(weight, quantity)::numeric, 9) FROM items GROUP BY id
SELECT id, round(regr_sxx(weight, quantity)::numeric, 9), round(regr_syy(weight, quantity)::numeric, 9), round(regr_sxy(weight, quantity)::numeric, 9) FROM items GROUP BY id
SELECT id, jsonb_object_agg(line, name)::text FROM items GROUP BY id
SELECT c.customer, row_to_json(c)::jsonb::text FROM customers c
SELECT id, array_to_json(ARRAY[line, quantity])::jsonb::text FROM items
SELECT customer, e.key, e.value::text FROM customers, jsonb_each(jsonb_build_object('name', name, 'tier', tier)) e
SELECT customer, e.key, e.value FROM customers, jsonb_each_text(jsonb_build_object('name', name, 'active', active)) e
SELECT customer, e::text FROM customers, jsonb_array_elements(jsonb_build_array(name, tier, joined)) e
SELECT customer, e FROM customers, jsonb_array_elements_text(jsonb_build_array(name, tier, active)) e
SELECT customer, k FROM customers, jsonb_object_keys(jsonb_build_object(coalesce(name, ''), 1, 'a', 2)) k
SELECT customer, v::text FROM customers, jsonb_path_query(jsonb_build_object('a', jsonb_build_array(name, tier)), '$.a[*]') v
SELECT id, part FROM orders, string_to_table(status, ' ') part
SELECT id, part FROM orders, string_to_table(status, 'a', 'p') part
SELECT id, part FROM orders, regexp_split_to_table(status, '[ae]') part

-- What Grafana's macros expand to.
SELECT floor(extract(epoch from placed)/86400)*86400 AS "time", sum(total) FROM orders WHERE placed BETWEEN '2026-01-01T00:00:00Z' AND '2026-01-09T12:00:00.5Z' GROUP BY 1 ORDER BY 1;
SELECT floor(extract(epoch from placed)/0.5)*0.5 AS "time", count(*) FROM orders WHERE placed >= '2026-01-01T00:00:00Z' GROUP BY 1 ORDER BY 1;
SELECT extract(epoch from placed) as "time", id FROM orders WHERE placed <= '2026-01-02T00:00:00Z' ORDER BY 1, 2;
SELECT floor((id)/60)*60 AS "time", status AS metric, max(total) FROM orders WHERE id >= 10 AND id <= 300 GROUP BY 1, 2
