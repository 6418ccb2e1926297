-- Each bidder's last bid on each auction. Ordering by a time attribute makes it a deduplication, not a Top-N.
SET 'table.exec.deduplicate.mini-batch.compact-changes-enabled' = 'true';

CREATE TABLE bid (
  auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, date_time BIGINT, extra STRING,
  event_time AS TO_TIMESTAMP_LTZ(date_time, 3),
  WATERMARK FOR event_time AS event_time - INTERVAL '4.001' SECOND
) WITH (${bid});
CREATE TABLE q18 (
  auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, date_time BIGINT, extra STRING,
  PRIMARY KEY (bidder, auction) NOT ENFORCED
) WITH (${upsert});

INSERT INTO q18
SELECT auction, bidder, price, channel, url, date_time, extra FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY bidder, auction ORDER BY event_time DESC) AS place FROM bid)
WHERE place = 1;
