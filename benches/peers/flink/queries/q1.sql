-- Prices in euros.
CREATE TABLE bid (auction BIGINT, bidder BIGINT, price BIGINT, date_time BIGINT, extra STRING) WITH (${bid});
CREATE TABLE q1 (auction BIGINT, bidder BIGINT, price DOUBLE, date_time BIGINT, extra STRING) WITH (${append});

INSERT INTO q1 SELECT auction, bidder, CAST(price AS DOUBLE) * 0.908e0, date_time, extra FROM bid;
