-- Bids with their auction, in category 10.
CREATE TABLE bid (
  auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, date_time BIGINT, extra STRING
) WITH (${bid});
CREATE TABLE auction (
  id BIGINT, item_name STRING, description STRING, initial_bid BIGINT, reserve BIGINT, date_time BIGINT,
  expires BIGINT, seller BIGINT, category BIGINT, extra STRING
) WITH (${auction});
CREATE TABLE q20 (
  auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, date_time BIGINT, extra STRING,
  item_name STRING, description STRING, initial_bid BIGINT, reserve BIGINT, opened BIGINT,
  expires BIGINT, seller BIGINT, category BIGINT, auction_extra STRING
) WITH (${append});

INSERT INTO q20
SELECT b.*, a.item_name, a.description, a.initial_bid, a.reserve, a.date_time, a.expires, a.seller, a.category, a.extra
FROM bid b JOIN auction a ON a.id = b.auction WHERE a.category = 10;
