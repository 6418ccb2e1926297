-- The auctions with the most bids in ten seconds, every two.
-- A window closes at its last millisecond, so the watermark allows one more than the four seconds of disorder.
CREATE TABLE bid (
  auction BIGINT, date_time BIGINT,
  event_time AS TO_TIMESTAMP_LTZ(date_time, 3),
  WATERMARK FOR event_time AS event_time - INTERVAL '4.001' SECOND
) WITH (${bid});
CREATE TABLE q5 (window_start TIMESTAMP(3), auction BIGINT, bids BIGINT) WITH (${append});

INSERT INTO q5
SELECT window_start, auction, bids FROM (
  SELECT window_start, leaders(bids, ROW(auction, bids)) AS busiest FROM (
    SELECT window_start, window_end, auction, COUNT(*) AS bids
    FROM TABLE(HOP(TABLE bid, DESCRIPTOR(event_time), INTERVAL '2' SECOND, INTERVAL '10' SECOND))
    GROUP BY window_start, window_end, auction)
  GROUP BY window_start, window_end)
CROSS JOIN UNNEST(busiest) AS leader (auction, bids);
