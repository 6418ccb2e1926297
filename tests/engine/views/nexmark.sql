-- The batch answers to `topologies/nexmark.yaml`, for SQLite. Times are milliseconds.

CREATE VIEW dated AS
SELECT *, date(date_time / 1000, 'unixepoch') AS day, strftime('%H:%M', date_time / 1000, 'unixepoch') AS minute FROM bid;

CREATE TABLE q0 AS SELECT auction, bidder, price, date_time, extra FROM bid;

CREATE TABLE q1 AS SELECT auction, bidder, price * 908 / 1000.0 AS price, date_time, extra FROM bid;

CREATE TABLE q2 AS SELECT auction, price FROM bid WHERE auction % 123 = 0;

CREATE TABLE q3 AS
SELECT name, city, state, auction.id FROM auction, person WHERE person.id = seller AND category = 10 AND state IN ('or', 'id', 'ca');

CREATE TABLE q9 AS
SELECT a.*, bidder, price, b.date_time AS bid_time, b.extra AS bid_extra FROM auction a, bid b
WHERE b.rowid = (SELECT rowid FROM bid WHERE auction = a.id AND date_time BETWEEN a.date_time AND a.expires ORDER BY price DESC, date_time);

CREATE TABLE q4 AS SELECT category, avg(price) AS mean_price FROM q9 GROUP BY category;

CREATE TABLE q5 AS
WITH counts AS (
  SELECT (date_time / 2000 - value) * 2000 AS window_start, auction, count(*) AS bids FROM bid, json_each('[0, 1, 2, 3, 4]') GROUP BY 1, 2)
SELECT * FROM counts WHERE (window_start, bids) IN (SELECT window_start, max(bids) FROM counts GROUP BY 1);

CREATE TABLE q6 AS
SELECT seller, avg(price) AS mean_price FROM q9 a
WHERE id IN (SELECT id FROM q9 WHERE seller = a.seller ORDER BY expires DESC, id LIMIT 10) GROUP BY seller;

CREATE TABLE q7 AS
SELECT date_time / 10000 * 10000 AS window_start, auction, price, bidder, date_time, extra FROM bid
WHERE (date_time / 10000, price) IN (SELECT date_time / 10000, max(price) FROM bid GROUP BY 1);

CREATE TABLE q8 AS
SELECT id, name, date_time / 10000 * 10000 AS window_start FROM person
WHERE (id, date_time / 10000) IN (SELECT seller, date_time / 10000 FROM auction);

CREATE TABLE q10 AS SELECT auction, bidder, price, date_time, extra, day, minute FROM dated;

CREATE TABLE q11 AS
WITH gaps AS (SELECT *, date_time - lag(date_time) OVER (PARTITION BY bidder ORDER BY date_time) AS gap FROM bid),
  numbered AS (SELECT *, total(gap > 10000) OVER (PARTITION BY bidder ORDER BY date_time) AS session FROM gaps)
SELECT bidder, count(*) AS bids, min(date_time) AS window_start, max(date_time) AS window_end FROM numbered GROUP BY bidder, session;

CREATE TABLE q13 AS SELECT auction, bidder, price, date_time, label FROM bid, side_input WHERE id = auction % 10000;

CREATE TABLE q14 AS
SELECT *, iif(date_time / 3600000 % 24 BETWEEN 8 AND 18, 'dayTime', iif(date_time / 3600000 % 24 IN (7, 19), 'otherTime', 'nightTime')) AS time_of_day,
  length(extra) - length(replace(extra, 'c', '')) AS letters_c
FROM q1 WHERE price > 1e6 AND price < 5e7;

CREATE TABLE q15 AS
SELECT day, count(*) AS bids,
  count(iif(price < 1e4, 1, NULL)) AS low_bids, count(iif(price BETWEEN 1e4 AND 999999, 1, NULL)) AS middle_bids, count(iif(price >= 1e6, 1, NULL)) AS high_bids,
  count(DISTINCT bidder) AS bidders,
  count(DISTINCT iif(price < 1e4, bidder, NULL)) AS low_bidders, count(DISTINCT iif(price BETWEEN 1e4 AND 999999, bidder, NULL)) AS middle_bidders, count(DISTINCT iif(price >= 1e6, bidder, NULL)) AS high_bidders,
  count(DISTINCT auction) AS auctions,
  count(DISTINCT iif(price < 1e4, auction, NULL)) AS low_auctions, count(DISTINCT iif(price BETWEEN 1e4 AND 999999, auction, NULL)) AS middle_auctions, count(DISTINCT iif(price >= 1e6, auction, NULL)) AS high_auctions
FROM dated GROUP BY day;

CREATE TABLE q16 AS
SELECT channel, day, max(minute) AS minute, count(*) AS bids,
  count(iif(price < 1e4, 1, NULL)) AS low_bids, count(iif(price BETWEEN 1e4 AND 999999, 1, NULL)) AS middle_bids, count(iif(price >= 1e6, 1, NULL)) AS high_bids,
  count(DISTINCT bidder) AS bidders,
  count(DISTINCT iif(price < 1e4, bidder, NULL)) AS low_bidders, count(DISTINCT iif(price BETWEEN 1e4 AND 999999, bidder, NULL)) AS middle_bidders, count(DISTINCT iif(price >= 1e6, bidder, NULL)) AS high_bidders,
  count(DISTINCT auction) AS auctions,
  count(DISTINCT iif(price < 1e4, auction, NULL)) AS low_auctions, count(DISTINCT iif(price BETWEEN 1e4 AND 999999, auction, NULL)) AS middle_auctions, count(DISTINCT iif(price >= 1e6, auction, NULL)) AS high_auctions
FROM dated GROUP BY channel, day;

CREATE TABLE q17 AS
SELECT auction, day, count(*) AS bids, min(price) AS least, max(price) AS most, avg(price) AS mean, sum(price) AS total,
  count(iif(price < 1e4, 1, NULL)) AS low_bids, count(iif(price BETWEEN 1e4 AND 999999, 1, NULL)) AS middle_bids, count(iif(price >= 1e6, 1, NULL)) AS high_bids
FROM dated GROUP BY auction, day;

CREATE TABLE q18 AS SELECT * FROM bid WHERE (bidder, auction, date_time) IN (SELECT bidder, auction, max(date_time) FROM bid GROUP BY 1, 2);

CREATE TABLE q19 AS
SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY auction ORDER BY price DESC, date_time) AS place FROM bid) WHERE place <= 10;

CREATE TABLE q20 AS
SELECT b.*, item_name, description, initial_bid, reserve, a.date_time AS opened, expires, seller, category, a.extra AS auction_extra
FROM bid b, auction a WHERE a.id = b.auction AND category = 10;

CREATE TABLE q21 AS
SELECT auction, bidder, price, channel, coalesce('{"apple": "0", "google": "1", "facebook": "2", "baidu": "3"}' ->> lower(channel),
  iif(url LIKE '%&channel_id=%', substr(url, instr(url, '&channel_id=') + 12), NULL)) AS channel_id
FROM bid WHERE channel_id IS NOT NULL;

CREATE TABLE q22 AS
SELECT auction, bidder, price, channel, parts ->> 3 AS dir1, parts ->> 4 AS dir2, parts ->> 5 AS dir3
FROM (SELECT *, '["' || replace(url, '/', '", "') || '"]' AS parts FROM bid);
