-- Each event finds the row that it has made itself, so the result does not depend on when it is looked up.
ids
SELECT id, count(*) AS n FROM s GROUP BY id

found
SELECT s.id, s.g, s.v, s.at FROM s JOIN ids FOR SYSTEM_TIME AS OF PROCTIME() AS i ON i.id = s.id
SELECT id, g, v, at FROM s WHERE id IS NOT NULL

-- It has both the events that wait and those that do not.
unfound
SELECT g, sum(n) AS n, count(*) AS parts FROM (SELECT g, 1 AS n FROM s UNION ALL SELECT g, -1 AS n FROM found) u GROUP BY g

found_in_t
SELECT t.g, count(*) AS n FROM found JOIN t ON t.id = found.v GROUP BY t.g

per_w
SELECT w, count(*) AS n FROM fixed GROUP BY w

-- This lookup does not lag.
looked_up
SELECT f.n, count(*) AS events FROM s JOIN per_w FOR SYSTEM_TIME AS OF PROCTIME() AS f ON f.w = s.w GROUP BY f.n
SELECT f.n, count(*) AS events FROM s JOIN per_w f ON f.w = s.w GROUP BY f.n

by_group
SELECT g, {all} FROM t GROUP BY g
