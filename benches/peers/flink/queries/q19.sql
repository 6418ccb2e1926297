-- Each auction's ten highest bids.
SET 'table.exec.rank.topn-cache-size' = '500000';

CREATE TABLE bid (
  auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, date_time BIGINT, extra STRING
) WITH (${bid});
CREATE TABLE q19 (
  auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, date_time BIGINT, extra STRING,
  place BIGINT,
  PRIMARY KEY (auction, place) NOT ENFORCED
) WITH (${upsert});

INSERT INTO q19
SELECT * FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY auction ORDER BY price DESC) AS place FROM bid)
WHERE place <= 10;
