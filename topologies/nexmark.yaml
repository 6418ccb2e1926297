# The Nexmark queries, over an online auction. q12 is left out: its windows are of processing time, so
# its answer depends on when it runs. Several keep every record, as their definitions demand.
#   viewstream replay topologies/nexmark.yaml auction=topologies/data/auctions.jsonl bid=topologies/data/bids.jsonl --view q4
application: nexmark
sources:
  person:
    columns: {id: bigint, name: text, city: text, state: text, date_time: timestamp}
    time: date_time
  auction:
    columns:
      id: bigint
      item_name: text
      description: text
      initial_bid: bigint
      reserve: bigint
      date_time: timestamp
      expires: timestamp
      seller: bigint
      category: bigint
      extra: text
    time: date_time
  bid:
    columns: {auction: bigint, bidder: bigint, price: bigint, channel: text, url: text, date_time: timestamp, extra: text}
    time: date_time
  side_input:
    kind: table
    key: id
    columns: {id: bigint, label: text}
views:
  # Every bid, unchanged.
  q0:
    sql: SELECT auction, bidder, price, date_time, extra FROM bid
    topic: nexmark-q0
  # Prices in euros.
  q1:
    sql: SELECT auction, bidder, price * 0.908 AS price, date_time, extra FROM bid
    topic: nexmark-q1
  # Bids on some auctions.
  q2:
    sql: SELECT auction, price FROM bid WHERE auction % 123 = 0
    topic: nexmark-q2
  # Who sells in category 10, in three states.
  q3:
    sql: |
      SELECT p.name, p.city, p.state, a.id FROM auction a JOIN person p ON p.id = a.seller
      WHERE a.category = 10 AND upper(p.state) IN ('OR', 'ID', 'CA')
    topic: nexmark-q3
  # The mean winning price in each category.
  q4:
    sql: |
      SELECT category, avg(price) AS mean_price FROM (
        SELECT a.id, a.category, max(b.price) AS price
        FROM auction a JOIN bid b ON b.auction = a.id AND b.date_time BETWEEN a.date_time AND a.expires
        GROUP BY a.id, a.category)
      GROUP BY category
    topic: nexmark-q4
  # The auctions with the most bids in ten seconds, every two.
  q5:
    sql: |
      SELECT window_start, auction, count(*) AS bids
      FROM HOP(bid, date_time, INTERVAL '2 seconds', INTERVAL '10 seconds') GROUP BY window_start, auction
      QUALIFY rank() OVER (PARTITION BY window_start ORDER BY bids DESC) = 1
    grace: 4s
    emit: final
    topic: nexmark-q5
  # The mean winning price of each seller's last ten auctions.
  q6:
    sql: |
      SELECT seller, avg(price) AS mean_price FROM (
        SELECT seller, price FROM q9 QUALIFY row_number() OVER (PARTITION BY seller ORDER BY expires DESC, id) <= 10)
      GROUP BY seller
    topic: nexmark-q6
  # The highest bids of each ten seconds.
  q7:
    sql: |
      SELECT DISTINCT window_start, auction, price, bidder, date_time, extra FROM TUMBLE(bid, date_time, INTERVAL '10 seconds')
      QUALIFY rank() OVER (PARTITION BY window_start ORDER BY price DESC) = 1
    grace: 4s
    emit: final
    topic: nexmark-q7
  # People who opened an auction in the ten seconds in which they joined.
  q8:
    sql: |
      SELECT p.id, p.name, p.window_start
      FROM (SELECT DISTINCT id, name, window_start FROM TUMBLE(person, date_time, INTERVAL '10 seconds')) p
      JOIN (SELECT DISTINCT seller, window_start FROM TUMBLE(auction, date_time, INTERVAL '10 seconds')) a
      ON a.seller = p.id AND a.window_start = p.window_start
    grace: 4s
    emit: final
    topic: nexmark-q8
  # Each auction with its winning bid.
  q9:
    sql: |
      SELECT a.*, b.bidder, b.price, b.date_time AS bid_time, b.extra AS bid_extra
      FROM auction a JOIN bid b ON b.auction = a.id AND b.date_time BETWEEN a.date_time AND a.expires
      QUALIFY row_number() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.date_time) = 1
    topic: nexmark-q9
  # Every bid, with the day and minute to file it under. It goes to a topic rather than to files.
  q10:
    sql: |
      SELECT auction, bidder, price, date_time, extra, to_char(date_time, '%Y-%m-%d') AS day, to_char(date_time, '%H:%M') AS minute
      FROM bid
    topic: nexmark-q10
  # The bids in each of a bidder's sessions.
  q11:
    sql: |
      SELECT bidder, count(*) AS bids, window_start, window_end
      FROM SESSION(bid, date_time, INTERVAL '10 seconds') GROUP BY bidder, window_start, window_end
    grace: 4s
    emit: final
    topic: nexmark-q11
  # Bids enriched from a small table.
  q13:
    sql: |
      SELECT b.auction, b.bidder, b.price, b.date_time, s.label
      FROM bid b JOIN side_input FOR SYSTEM_TIME AS OF PROCTIME() AS s ON s.id = b.auction % 10000
    topic: nexmark-q13
  # Mid-priced bids, with some computed columns.
  q14:
    sql: |
      SELECT auction, bidder, price * 0.908 AS price, date_time, extra,
        CASE WHEN date_part('hour', date_time) BETWEEN 8 AND 18 THEN 'dayTime'
             WHEN date_part('hour', date_time) NOT IN (7, 19) THEN 'nightTime' ELSE 'otherTime' END AS time_of_day,
        length(extra) - length(replace(extra, 'c', '')) AS letters_c
      FROM bid WHERE price * 0.908 > 1000000 AND price * 0.908 < 50000000
    topic: nexmark-q14
  banded_bid: |
    SELECT *, CAST(date_time AS date) AS day, price < 10000 AS is_low,
      price >= 10000 AND price < 1000000 AS is_middle, price >= 1000000 AS is_high
    FROM bid
  # Each day's bids, bidders and auctions, by price band.
  q15:
    sql: |
      SELECT day, count(*) AS bids,
        count(*) FILTER (WHERE is_low) AS low_bids,
        count(*) FILTER (WHERE is_middle) AS middle_bids,
        count(*) FILTER (WHERE is_high) AS high_bids,
        count(DISTINCT bidder) AS bidders,
        count(DISTINCT bidder) FILTER (WHERE is_low) AS low_bidders,
        count(DISTINCT bidder) FILTER (WHERE is_middle) AS middle_bidders,
        count(DISTINCT bidder) FILTER (WHERE is_high) AS high_bidders,
        count(DISTINCT auction) AS auctions,
        count(DISTINCT auction) FILTER (WHERE is_low) AS low_auctions,
        count(DISTINCT auction) FILTER (WHERE is_middle) AS middle_auctions,
        count(DISTINCT auction) FILTER (WHERE is_high) AS high_auctions
      FROM banded_bid GROUP BY day
    topic: nexmark-q15
  # The same for each channel.
  q16:
    sql: |
      SELECT channel, day, max(to_char(date_time, '%H:%M')) AS minute, count(*) AS bids,
        count(*) FILTER (WHERE is_low) AS low_bids,
        count(*) FILTER (WHERE is_middle) AS middle_bids,
        count(*) FILTER (WHERE is_high) AS high_bids,
        count(DISTINCT bidder) AS bidders,
        count(DISTINCT bidder) FILTER (WHERE is_low) AS low_bidders,
        count(DISTINCT bidder) FILTER (WHERE is_middle) AS middle_bidders,
        count(DISTINCT bidder) FILTER (WHERE is_high) AS high_bidders,
        count(DISTINCT auction) AS auctions,
        count(DISTINCT auction) FILTER (WHERE is_low) AS low_auctions,
        count(DISTINCT auction) FILTER (WHERE is_middle) AS middle_auctions,
        count(DISTINCT auction) FILTER (WHERE is_high) AS high_auctions
      FROM banded_bid GROUP BY channel, day
    topic: nexmark-q16
  # Each auction's bids and prices, by day.
  q17:
    sql: |
      SELECT auction, day, count(*) AS bids,
        count(*) FILTER (WHERE is_low) AS low_bids,
        count(*) FILTER (WHERE is_middle) AS middle_bids,
        count(*) FILTER (WHERE is_high) AS high_bids,
        min(price) AS least, max(price) AS most, avg(price) AS mean, sum(price) AS total
      FROM banded_bid GROUP BY auction, day
    topic: nexmark-q17
  # Each bidder's last bid on each auction.
  q18:
    sql: SELECT * FROM bid QUALIFY row_number() OVER (PARTITION BY bidder, auction ORDER BY date_time DESC) = 1
    topic: nexmark-q18
  # Each auction's ten highest bids.
  q19:
    sql: SELECT *, row_number() OVER (PARTITION BY auction ORDER BY price DESC) AS place FROM bid QUALIFY place <= 10
    topic: nexmark-q19
  # Bids with their auction, in category 10.
  q20:
    sql: |
      SELECT b.*, a.item_name, a.description, a.initial_bid, a.reserve, a.date_time AS opened, a.expires, a.seller,
        a.category, a.extra AS auction_extra
      FROM bid b JOIN auction a ON a.id = b.auction WHERE a.category = 10
    topic: nexmark-q20
  # Bids with the id of their channel, where it has one.
  q21:
    sql: |
      SELECT * FROM (
        SELECT auction, bidder, price, channel,
          CASE lower(channel) WHEN 'apple' THEN '0' WHEN 'google' THEN '1' WHEN 'facebook' THEN '2' WHEN 'baidu' THEN '3'
            ELSE regexp_match(url, '(?:&|^)channel_id=([^&]*)')[1] END AS channel_id
        FROM bid)
      WHERE channel_id IS NOT NULL
    topic: nexmark-q21
  # Bids with the folders of their URL.
  q22:
    sql: |
      SELECT auction, bidder, price, channel,
        split_part(url, '/', 4) AS dir1, split_part(url, '/', 5) AS dir2, split_part(url, '/', 6) AS dir3
      FROM bid
    topic: nexmark-q22
