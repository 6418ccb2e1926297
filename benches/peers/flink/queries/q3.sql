-- Who sells in category 10, in three states.
CREATE TABLE person (id BIGINT, name STRING, city STRING, state STRING) WITH (${person});
CREATE TABLE auction (id BIGINT, seller BIGINT, category BIGINT) WITH (${auction});
CREATE TABLE q3 (name STRING, city STRING, state STRING, id BIGINT) WITH (${append});

INSERT INTO q3
SELECT p.name, p.city, p.state, a.id FROM auction a JOIN person p ON p.id = a.seller
WHERE a.category = 10 AND UPPER(p.state) IN ('OR', 'ID', 'CA');
