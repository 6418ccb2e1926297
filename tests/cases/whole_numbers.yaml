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
  steps: |
    SELECT id, i / g - lag(i / g) OVER (ORDER BY id) = 0 AS is_level, q - lag(q) OVER (ORDER BY id) = 0 AS is_still
    FROM (SELECT *, i / g AS q FROM t)
  greatest: SELECT id FROM t WHERE i / g = coalesce((SELECT max(i / g) FROM t), 0)
  totals: SELECT q, (SELECT s.q * 3) < 0 AS is_negative FROM (SELECT i / g AS q FROM t) s GROUP BY ROLLUP (q)
  alone: |
    SELECT id, i / g >= avg(i / g) AND i / g <= avg(i / g) AS is_average, nullif(i / g, max(i / g)) IS NULL AS is_null,
           CASE i / g WHEN max(i / g) THEN 1 ELSE 0 END AS matched
    FROM t GROUP BY id
  chosen: SELECT id, m = i / g AS is_same FROM (SELECT id, i, g, coalesce(max(i / g), i / g) AS m FROM t GROUP BY id)
  tiny: SELECT q / 9000000000000000000 < 0 AS is_negative FROM (SELECT DISTINCT i / g AS q FROM t)
  firsts:
    topic: firsts
    sql: |
      SELECT q FROM (SELECT *, row_number() OVER (PARTITION BY q ORDER BY id) AS n FROM (SELECT id, i / g AS q FROM t))
      WHERE n = 1
tests:
  - name: a quotient equals its stored copy
    steps:
      - {send: t, key: 1, value: {i: -1, g: 3}}
      - {send: t, key: 2, value: {i: -1, g: 3}}
      - expect:
          steps: [{id: 1, is_level: null, is_still: null}, {id: 2, is_level: true, is_still: true}]
          greatest: [{id: 1}, {id: 2}]
          totals: [{q: -0.333333333333333333, is_negative: true}, {q: null, is_negative: null}]
          alone: [{id: 1, is_average: true, is_null: true, matched: 1}, {id: 2, is_average: true, is_null: true, matched: 1}]
          chosen: [{id: 1, is_same: true}, {id: 2, is_same: true}]
          tiny: [{is_negative: true}]
          firsts: [{q: -0.333333333333333333}]
  - name: each has the value that PostgreSQL gives
    steps:
      - {send: t, key: 1, value: {i: -1, b: 9007199254740993, g: 3, at: "2026-01-03T00:05:00Z"}}
      - expect:
          fields: [{id: 1, minute_of_day: 5, signed: "-0", large_text: "2.7021597764222976e+16", large: 27021597764222976}]
          elements: [{id: 1, hex: ffffffff}]
          quotients: [{id: 1, digits: "-0.33333333333333333333", scaled: -333333.33333333333333}]
          grouped: [{q: -0.333333333333333333, later: 1}]
