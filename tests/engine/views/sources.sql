-- The sources as SQLite sees them, made from `log`. Times are milliseconds, `seq` is log order, and
-- `prior` is the greatest event time earlier in a record's partition.

CREATE VIEW records AS
SELECT seq, topic, part, stamp, id, row IS NULL AS is_delete, row ->> 'g' AS g, row ->> 'w' AS w, row ->> 'v' AS v, row ->> 'd' AS d FROM log;

CREATE VIEW timed AS
SELECT topic AS source, records.*, row ->> 'at' AS at FROM records JOIN log USING (seq, topic) WHERE topic <> 't' AND NOT is_delete
UNION ALL SELECT 'r', records.*, row ->> 'at' FROM records JOIN log USING (seq, topic) WHERE topic = 't' AND NOT is_delete
UNION ALL SELECT 't', records.*, coalesce(row ->> 'at', log.stamp) FROM records JOIN log USING (seq, topic) WHERE topic = 't';

-- The far future does not move time, nor does a record timestamp that stands in for a missing one.
CREATE VIEW moving AS SELECT timed.*, iif(at < 1e8, row ->> 'at', NULL) AS moves_to FROM timed JOIN log USING (seq);

CREATE TABLE stamped AS
SELECT *, coalesce(max(moves_to) OVER (PARTITION BY source, part ORDER BY seq ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), 0) AS prior FROM moving;

CREATE TABLE s AS SELECT * FROM stamped WHERE source = 's';
CREATE TABLE r AS SELECT * FROM stamped WHERE source = 'r';
CREATE TABLE fixed AS SELECT * FROM stamped WHERE source = 'fixed';
CREATE TABLE versions AS SELECT * FROM stamped WHERE source = 't';
CREATE TABLE t AS
SELECT seq, versions.id, g, w, v, d, row ->> 'at' AS at, at AS event_time FROM versions JOIN log USING (seq)
WHERE seq IN (SELECT max(seq) FROM versions GROUP BY id) AND NOT is_delete;

-- How far each source has come in all its partitions.
CREATE TABLE clock AS
WITH reached AS (SELECT source, topic, max(moves_to) AS at FROM stamped WHERE moves_to IS NOT NULL GROUP BY source, part),
  least AS (SELECT source, min(at) AS at FROM reached JOIN topics USING (topic) GROUP BY source HAVING count(*) = partitions)
SELECT coalesce(max(at) FILTER (WHERE source = 's'), 0) AS s_time, coalesce(max(at) FILTER (WHERE source = 'r'), 0) AS r_time,
  coalesce(max(at) FILTER (WHERE source = 't'), 0) AS t_time FROM least;
