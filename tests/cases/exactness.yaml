# Rare values, each as PostgreSQL 15 gives it.
application: exactness
sources:
  r:
    kind: table
    key: id
    columns: {id: int, s: text, d: "decimal(10,4)", fine: "decimal(38,18)", day: date, at: timestamp}
views:
  matches: SELECT s ILIKE '%σ' AS sigma, s ILIKE 'istanbul%' AS dotted, s ILIKE '%οδ%' AS plain FROM r
  bounds: SELECT '2500-07-01 10:00' BETWEEN at - INTERVAL '1 day' AND day AS by_day FROM r
  parts: |
    SELECT date_part('epoch', at)::text AS epoch,
      date_part('second', make_interval(0, 0, 0, 0, 0, 0, -9.623456) * id)::text AS second FROM r
  quotient: SELECT -3 / least(fine, d) AS q FROM r
  binned: SELECT date_bin('1 day', at::timestamp, '2000-01-01') AT TIME ZONE 'Asia/Tokyo' AS at FROM r
  mixed: |
    SELECT (id + 9007199254740992) IN (id::double, id + 9007199254740991) AS listed, nullif(day, at) AS day,
      coalesce(d, date_part('year', at))::text AS chosen, substring(s FROM '%#"b_l#"%' FOR '#') AS part,
      to_json(least(fine, d))::text AS document FROM r
  signed: SELECT id * + '-2.5' AS n FROM r
  whole: SELECT floor(sum(id + 9007199254740992)) AS total FROM r
tests:
  - name: rare values
    steps:
      - {send: r, key: 1, value: {s: İstanbul ΟΔός, d: 1.005, fine: 3.14, day: 2500-07-01, at: "2500-07-01T23:59:59.999999Z"}}
      - expect:
          matches: [{sigma: false, dotted: true, plain: true}]
          bounds: [{by_day: true}]
          parts: [{epoch: "16740950400", second: "-9.623456000000001"}]
          quotient: [{q: -2.9850746268656716}]
          binned: [{at: "2500-06-30T15:00:00Z"}]
          mixed: [{listed: false, day: 2500-07-01, chosen: "1.005", part: bul, document: "1.0050"}]
          signed: [{n: -2.5}]
          whole: [{total: 9007199254740993}]
