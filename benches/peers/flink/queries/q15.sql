-- Each day's bids, bidders and auctions, by price band.
CREATE TABLE bid (auction BIGINT, bidder BIGINT, price BIGINT, date_time BIGINT) WITH (${bid});
CREATE TABLE q15 (
  `day` DATE, bids BIGINT, low_bids BIGINT, middle_bids BIGINT, high_bids BIGINT,
  bidders BIGINT, low_bidders BIGINT, middle_bidders BIGINT, high_bidders BIGINT,
  auctions BIGINT, low_auctions BIGINT, middle_auctions BIGINT, high_auctions BIGINT,
  PRIMARY KEY (`day`) NOT ENFORCED
) WITH (${upsert});

CREATE VIEW banded_bid AS
SELECT *, TIMESTAMPADD(DAY, CAST(date_time / 86400000 AS INT), DATE '1970-01-01') AS `day`,
  price < 10000 AS is_low, price >= 10000 AND price < 1000000 AS is_middle, price >= 1000000 AS is_high
FROM bid;

INSERT INTO q15
SELECT `day`,
  COUNT(*), COUNT(*) FILTER (WHERE is_low), COUNT(*) FILTER (WHERE is_middle), COUNT(*) FILTER (WHERE is_high),
  COUNT(DISTINCT bidder), COUNT(DISTINCT bidder) FILTER (WHERE is_low),
  COUNT(DISTINCT bidder) FILTER (WHERE is_middle), COUNT(DISTINCT bidder) FILTER (WHERE is_high),
  COUNT(DISTINCT auction), COUNT(DISTINCT auction) FILTER (WHERE is_low),
  COUNT(DISTINCT auction) FILTER (WHERE is_middle), COUNT(DISTINCT auction) FILTER (WHERE is_high)
FROM banded_bid GROUP BY `day`;
