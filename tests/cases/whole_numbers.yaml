application: whole-numbers
sources:
  t:
    kind: table
    key: id
    columns: {id: int, i: int, b: bigint, g: "decimal(30,10)", at: timestamp}
views:
  fields: |
    SELECT id, date_part('hour', at) * 60 + date_part('minute', at) AS minute_of_day,
           (i * date_part('hour', at))::text AS signed,
           (b * date_part('doy', at))::text AS large_text,
           b * date_part('doy', at) AS large
    FROM t
  elements: SELECT id, to_hex((ARRAY[15, i])[2]) AS hex FROM t
  quotients: SELECT id, q::text AS digits, q * 1000000 AS scaled FROM (SELECT id, i / g AS q FROM t)
  grouped: |
    SELECT q, (SELECT count(*) FROM t WHERE id > q) AS later FROM (SELECT i / g AS q FROM t) GROUP BY q
tests:
  - name: each has the value that PostgreSQL gives
    steps:
      - {send: t, key: 1, value: {i: -1, b: 9007199254740993, g: 3, at: "2026-01-03T00:05:00Z"}}
      - expect:
          fields: [{id: 1, minute_of_day: 5, signed: "-0", large_text: "2.7021597764222976e+16", large: 27021597764222976}]
          elements: [{id: 1, hex: ffffffff}]
          quotients: [{id: 1, digits: "-0.33333333333333333333", scaled: -333333.33333333333333}]
          grouped: [{q: -0.333333333333333333, later: 1}]
