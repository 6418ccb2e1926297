-- The mean winning price in each category.
CREATE TABLE auction (id BIGINT, date_time BIGINT, expires BIGINT, category BIGINT) WITH (${auction});
CREATE TABLE bid (auction BIGINT, price BIGINT, date_time BIGINT) WITH (${bid});
CREATE TABLE q4 (category BIGINT, mean_price DOUBLE, PRIMARY KEY (category) NOT ENFORCED) WITH (${upsert});

INSERT INTO q4
SELECT category, AVG(CAST(price AS DOUBLE)) FROM (
  SELECT a.id, a.category, MAX(b.price) AS price
  FROM auction a JOIN bid b ON b.auction = a.id AND b.date_time BETWEEN a.date_time AND a.expires
  GROUP BY a.id, a.category)
GROUP BY category;
