-- People who opened an auction in the ten seconds in which they joined.
CREATE TABLE person (
  id BIGINT, name STRING, date_time BIGINT,
  event_time AS TO_TIMESTAMP_LTZ(date_time, 3),
  WATERMARK FOR event_time AS event_time - INTERVAL '4.001' SECOND
) WITH (${person});
CREATE TABLE auction (
  seller BIGINT, date_time BIGINT,
  event_time AS TO_TIMESTAMP_LTZ(date_time, 3),
  WATERMARK FOR event_time AS event_time - INTERVAL '4.001' SECOND
) WITH (${auction});
CREATE TABLE q8 (id BIGINT, name STRING, window_start TIMESTAMP(3)) WITH (${append});

INSERT INTO q8
SELECT p.id, p.name, p.window_start
FROM (
  SELECT id, name, window_start, window_end
  FROM TABLE(TUMBLE(TABLE person, DESCRIPTOR(event_time), INTERVAL '10' SECOND))
  GROUP BY id, name, window_start, window_end) p
JOIN (
  SELECT seller, window_start, window_end
  FROM TABLE(TUMBLE(TABLE auction, DESCRIPTOR(event_time), INTERVAL '10' SECOND))
  GROUP BY seller, window_start, window_end) a
ON a.seller = p.id AND a.window_start = p.window_start AND a.window_end = p.window_end;
