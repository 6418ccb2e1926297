-- Each auction's bids and prices, by day.
CREATE TABLE bid (auction BIGINT, price BIGINT, date_time BIGINT) WITH (${bid});
CREATE TABLE q17 (
  auction BIGINT, `day` DATE, bids BIGINT, low_bids BIGINT, middle_bids BIGINT, high_bids BIGINT,
  least BIGINT, most BIGINT, mean DOUBLE, total BIGINT,
  PRIMARY KEY (auction, `day`) NOT ENFORCED
) WITH (${upsert});

CREATE VIEW banded_bid AS
SELECT *, TIMESTAMPADD(DAY, CAST(date_time / 86400000 AS INT), DATE '1970-01-01') AS `day`,
  price < 10000 AS is_low, price >= 10000 AND price < 1000000 AS is_middle, price >= 1000000 AS is_high
FROM bid;

INSERT INTO q17
SELECT auction, `day`,
  COUNT(*), COUNT(*) FILTER (WHERE is_low), COUNT(*) FILTER (WHERE is_middle), COUNT(*) FILTER (WHERE is_high),
  MIN(price), MAX(price), AVG(CAST(price AS DOUBLE)), SUM(price)
FROM banded_bid GROUP BY auction, `day`;
