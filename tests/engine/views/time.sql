-- Windows of every kind, first with no grace: over the stream, and over the changing table.

tumbled_{r}
SELECT id, g, w, v, window_start, window_end FROM TUMBLE({r}, at, INTERVAL '100 milliseconds')
SELECT id, g, w, v, at / 100 * 100 AS window_start, at / 100 * 100 + 100 AS window_end FROM {r} WHERE at IS NOT NULL

tumbling_{r}
SELECT g, window_start, window_end, {all} FROM TUMBLE({r}, at, INTERVAL '100 milliseconds') GROUP BY g, window_start, window_end
SELECT g, window_start, window_end, {all} FROM tumbled_{r} GROUP BY g, window_start

hops_{r}
-
SELECT *, (at / 40 - value) * 40 AS window_start, (at / 40 - value) * 40 + 100 AS window_end FROM (SELECT {r}.*, value FROM {r}, json_each('[0, 1, 2]')) WHERE at < window_end

hopping_{r}
SELECT window_end, g, {all} FROM HOP({r}, at, INTERVAL '40 milliseconds', INTERVAL '100 milliseconds') GROUP BY window_end, g
SELECT window_end, g, {all} FROM hops_{r} GROUP BY window_end, g

-- An aggregate that reads the bounds needs each window's own row.
spread_{r}
SELECT window_start, count(*) FILTER (WHERE at < window_start + INTERVAL '50 milliseconds') AS early FROM HOP({r}, at, INTERVAL '40 milliseconds', INTERVAL '100 milliseconds') GROUP BY window_start
SELECT window_start, count(*) FILTER (WHERE at < window_start + 50) AS early FROM hops_{r} GROUP BY window_start

sessions_{r}
SELECT g, window_start, window_end, {all}, last_value(id) AS newest FROM SESSION({r}, at, INTERVAL '80 milliseconds') GROUP BY g, window_start, window_end
SELECT g, min(at) AS window_start, max(at) AS window_end, {all}, json_group_array(id ORDER BY seq DESC) ->> 0 AS newest FROM (SELECT *, total(is_first) OVER (PARTITION BY g ORDER BY at) AS session FROM (SELECT *, at - lag(at) OVER (PARTITION BY g ORDER BY at) > 80 AS is_first FROM {r} WHERE at IS NOT NULL)) GROUP BY g, session

-- With a grace.

tumbling grace: 30ms
SELECT g, window_start, {all} FROM TUMBLE(s, at, INTERVAL '100 milliseconds') GROUP BY g, window_start
SELECT g, at / 100 * 100 AS window_start, {all} FROM s WHERE window_start + 100 + 30 > prior GROUP BY g, window_start

tumbling_final grace: 30ms, emit: final
SELECT g, window_start, {all} FROM TUMBLE(s, at, INTERVAL '100 milliseconds') GROUP BY g, window_start
SELECT tumbling.* FROM tumbling, clock WHERE window_start + 100 + 30 <= s_time

tumbling_kept grace: 30ms, retention: 250ms
SELECT g, window_start, {all} FROM TUMBLE(s, at, INTERVAL '100 milliseconds') GROUP BY g, window_start
SELECT tumbling.* FROM tumbling, clock WHERE window_start + 100 + 250 > s_time

-- Expiry takes nothing back from other views.
since_ever
SELECT g, sum(n) AS n FROM tumbling_kept GROUP BY g
SELECT g, sum(n) AS n FROM tumbling GROUP BY g

hopping grace: 10ms
SELECT g, window_end, {all} FROM HOP(s, at, INTERVAL '40 milliseconds', INTERVAL '100 milliseconds') GROUP BY g, window_end
SELECT g, window_end, {all} FROM hops_s WHERE window_end + 10 > prior GROUP BY g, window_end

hopping_final grace: 10ms, emit: final, retention: 300ms
SELECT g, window_end, {all} FROM HOP(s, at, INTERVAL '40 milliseconds', INTERVAL '100 milliseconds') GROUP BY g, window_end
SELECT hopping.* FROM hopping, clock WHERE window_end + 10 <= s_time AND window_end + 300 > s_time

sessions grace: 40ms
SELECT g, window_start, window_end, {all} FROM SESSION(s, at, INTERVAL '80 milliseconds') GROUP BY g, window_start, window_end
SELECT g, min(at) AS window_start, max(at) AS window_end, {all} FROM (SELECT *, total(is_first) OVER (PARTITION BY g ORDER BY at) AS session FROM (SELECT *, at - lag(at) OVER (PARTITION BY g ORDER BY at) > 80 AS is_first FROM s WHERE at + 40 >= prior)) GROUP BY g, session

sessions_final grace: 40ms, emit: final
SELECT g, window_start, window_end, {all} FROM SESSION(s, at, INTERVAL '80 milliseconds') GROUP BY g, window_start, window_end
SELECT sessions.* FROM sessions, clock WHERE window_end + 80 + 40 < s_time

sessions_kept grace: 40ms, retention: 200ms
SELECT g, window_start, window_end, {all} FROM SESSION(s, at, INTERVAL '80 milliseconds') GROUP BY g, window_start, window_end
SELECT sessions.* FROM sessions, clock WHERE window_end + 200 > s_time

-- Time passes through a view, a union and a second exchange.
both_streams
SELECT g, v, at FROM s UNION ALL SELECT g, v, at FROM r

busiest grace: 30ms, emit: final
SELECT window_start, max(n) AS most FROM (SELECT g, window_start, count(*) AS n FROM TUMBLE(both_streams, at, INTERVAL '100 milliseconds') GROUP BY g, window_start) GROUP BY window_start
SELECT window_start, max(n) AS most FROM (SELECT g, at / 100 * 100 AS window_start, count(*) AS n FROM (SELECT * FROM s UNION ALL SELECT * FROM r) WHERE window_start + 130 > prior GROUP BY g, window_start), clock WHERE window_start + 130 <= min(s_time, r_time) GROUP BY window_start

-- The wall clock.

rolling_{r}
SELECT g, {all} FROM {r} WHERE at > now() - INTERVAL '300 milliseconds' AND at <= now() GROUP BY g
SELECT g, {all} FROM {r}, wall WHERE at > now - 300 AND at <= now GROUP BY g

-- The source `aging` is `t` with a `ttl`.
young
SELECT id, v FROM aging
SELECT id, v FROM t, clock WHERE event_time + 400 > t_time
