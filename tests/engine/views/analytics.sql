-- What the random queries leave out, since SQLite spells it otherwise: statistics, grouping sets and calendar windows.

places_{r}
-
SELECT g, v, row_number() OVER (PARTITION BY g ORDER BY v) - 1 AS place, count(*) OVER (PARTITION BY g) AS n FROM {r} WHERE v IS NOT NULL

percentiles_{r}
SELECT g, median(v) AS middle, percentile_disc(0.75) WITHIN GROUP (ORDER BY v) AS high FROM {r} WHERE v IS NOT NULL GROUP BY g
SELECT g, avg(v) FILTER (WHERE place IN (n / 2, (n - 1) / 2)) AS middle, min(v) FILTER (WHERE place + 1 >= 0.75 * n) AS high FROM places_{r} GROUP BY g

modes_{r}
SELECT g, mode() WITHIN GROUP (ORDER BY v) AS usual FROM {r} GROUP BY g
SELECT g, (SELECT v FROM {r} y WHERE y.g IS x.g AND v IS NOT NULL GROUP BY v ORDER BY count(*) DESC, v) AS usual FROM {r} x GROUP BY g

pairs_{r}
SELECT g, covar_pop(v, d) AS together, arg_max(v, v * v * 100 + v) AS largest FROM {r} WHERE v IS NOT NULL GROUP BY g
SELECT g, avg(v * d) - avg(v) * avg(d) AS together, (SELECT v FROM {r} y WHERE y.g IS x.g ORDER BY v * v * 100 + v DESC) AS largest FROM {r} x WHERE v IS NOT NULL GROUP BY g

rolled_up_{r}
SELECT g, w, grouping(g, w) AS level, {all} FROM {r} GROUP BY ROLLUP (g, w)
SELECT g, w, 0 AS level, {all} FROM {r} GROUP BY g, w UNION ALL SELECT g, NULL, 1, {all} FROM {r} GROUP BY g UNION ALL SELECT NULL, NULL, 3, {all} FROM {r}

surplus
SELECT g, v FROM s EXCEPT ALL SELECT g, v FROM t
SELECT g, v FROM (SELECT g, v, row_number() OVER (PARTITION BY g, v) FROM s EXCEPT SELECT g, v, row_number() OVER (PARTITION BY g, v) FROM t)

-- Log order breaks ties.
since_{r}
SELECT id, at, lag(at) OVER (PARTITION BY g ORDER BY at) AS earlier, sum(v) OVER (PARTITION BY g ORDER BY at RANGE INTERVAL '90 milliseconds' PRECEDING) AS recent FROM {r}
SELECT id, at, lag(at) OVER (PARTITION BY g ORDER BY at NULLS LAST, seq) AS earlier, sum(v) OVER (PARTITION BY g ORDER BY at NULLS LAST RANGE 90 PRECEDING) AS recent FROM {r}

timely
-
SELECT * FROM s WHERE at + 40 >= prior

running grace: 40ms
SELECT id, at, lag(v) OVER w AS earlier, sum(v) OVER w AS total, max(v) OVER (w ROWS 2 PRECEDING) AS high, count(*) OVER (w RANGE INTERVAL '90 milliseconds' PRECEDING) AS recent FROM s WINDOW w AS (PARTITION BY g ORDER BY at)
SELECT id, at, lag(v) OVER exact AS earlier, sum(v) OVER w AS total, max(v) OVER (exact ROWS 2 PRECEDING) AS high, count(*) OVER (w RANGE 90 PRECEDING) AS recent FROM timely, clock WHERE at + 40 < s_time WINDOW w AS (PARTITION BY g ORDER BY at), exact AS (PARTITION BY g ORDER BY at, seq)

runs
-
SELECT *, total(is_first) OVER (PARTITION BY g ORDER BY at) AS run FROM (SELECT *, at - lag(at) OVER (PARTITION BY g ORDER BY at) >= 100 AS is_first FROM timely)

restarting grace: 40ms, ttl: 100ms
SELECT id, at, count(*) OVER (PARTITION BY g ORDER BY at) AS n FROM s
SELECT id, at, count(*) OVER (PARTITION BY g, run ORDER BY at) AS n FROM runs, clock WHERE at + 40 < s_time

steps_{r}
-
SELECT *, at / 120 * 120 AS window_start, at / 120 * 120 + 40 * value AS window_end FROM (SELECT {r}.*, value FROM {r}, json_each('[1, 2, 3]')) WHERE at < window_end

cumulating_{r}
SELECT g, window_start, window_end, {all} FROM CUMULATE({r}, at, INTERVAL '40 milliseconds', INTERVAL '120 milliseconds') GROUP BY g, window_start, window_end
SELECT g, window_start, window_end, {all} FROM steps_{r} GROUP BY g, window_start, window_end

cumulating_final grace: 10ms, emit: final
SELECT g, window_start, window_end, {all} FROM CUMULATE(s, at, INTERVAL '40 milliseconds', INTERVAL '120 milliseconds') GROUP BY g, window_start, window_end
SELECT g, window_start, window_end, {all} FROM steps_s, clock WHERE window_end + 10 > prior AND window_end + 10 <= s_time GROUP BY g, window_start, window_end

shifted_final grace: 30ms, emit: final
SELECT g, window_start, {all} FROM TUMBLE(s, at, INTERVAL '100 milliseconds', INTERVAL '30 milliseconds') GROUP BY g, window_start
SELECT g, (at - 30) / 100 * 100 + 30 AS window_start, {all} FROM s, clock WHERE window_start + 130 > prior AND window_start + 130 <= s_time GROUP BY g, window_start

seconds_final grace: 30ms, emit: final
SELECT g, date_trunc('second', at) AS second, {all} FROM s GROUP BY 1, 2
SELECT g, at / 1000 * 1000 AS second, {all} FROM s, clock WHERE second + 1030 > prior AND second + 1030 <= s_time GROUP BY 1, 2
