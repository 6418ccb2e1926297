# What scripts/debezium runs. Each view's SQL must give the same rows in PostgreSQL.
application: ${PREFIX}
sources:
  pgbench_accounts:
    topic: ${PREFIX}.public.pgbench_accounts
    format: debezium-json
    key: aid
    columns: {aid: int, bid: int, abalance: int}
  pgbench_tellers:
    topic: ${PREFIX}.public.pgbench_tellers
    format: debezium-json
    key: tid
    columns: {tid: int, bid: int, tbalance: int}
  pgbench_history:
    topic: ${PREFIX}.public.pgbench_history
    format: debezium-json
    kind: stream
    columns: {tid: int, aid: int, delta: int, mtime: timestamp}
  kinds:
    topic: ${PREFIX}.public.kinds
    format: debezium-json
    key: id
    columns:
      id: decimal(6,1)
      price: decimal(10,2)
      ratio: decimal(30,10)
      day: date
      clock: time
      at: timestamp
      coarse: timestamp
      zoned: timestamp
      flag: boolean
      weight: double
      body: text
      blob: bytes
      sizes: array<int>
      detail: struct<a int>
views:
  by_teller: |
    SELECT t.tid, t.tbalance, count(*) AS moves, sum(h.delta) AS moved, sum(a.abalance) AS held, max(h.mtime) AS latest
    FROM pgbench_history h JOIN pgbench_tellers t ON t.tid = h.tid JOIN pgbench_accounts a ON a.aid = h.aid
    GROUP BY t.tid, t.tbalance
  by_branch: SELECT bid, count(*) AS accounts, sum(abalance) AS balance FROM pgbench_accounts GROUP BY bid
  digests: |
    SELECT id, price, ratio, day, clock, at, coarse, zoned, flag, weight, md5(body) AS body, md5(blob) AS blob, sizes, detail
    FROM kinds
