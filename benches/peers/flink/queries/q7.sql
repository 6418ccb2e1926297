-- The highest bids of each ten seconds.
CREATE TABLE bid (
  auction BIGINT, bidder BIGINT, price BIGINT, date_time BIGINT, extra STRING,
  event_time AS TO_TIMESTAMP_LTZ(date_time, 3),
  WATERMARK FOR event_time AS event_time - INTERVAL '4.001' SECOND
) WITH (${bid});
CREATE TABLE q7 (
  window_start TIMESTAMP(3), auction BIGINT, price BIGINT, bidder BIGINT, date_time BIGINT, extra STRING
) WITH (${append});

INSERT INTO q7
SELECT window_start, auction, price, bidder, date_time, extra FROM (
  SELECT window_start, leaders(price, ROW(auction, price, bidder, date_time, extra)) AS highest
  FROM TABLE(TUMBLE(TABLE bid, DESCRIPTOR(event_time), INTERVAL '10' SECOND))
  GROUP BY window_start, window_end)
CROSS JOIN UNNEST(highest) AS leader (auction, price, bidder, date_time, extra);
