application: spellings
sources:
  r:
    columns:
      id: int
      g: text
      rough: double
      exact: decimal(5,2)
      day: date
      at: timestamp
      tags: array<text>
      items: array<struct<Sku text>>
      counts: map<text,int>
views:
  doubles: |
    SELECT rough > 0.0 AS above, rough IN (0.0, 1.5) AS listed, rough BETWEEN -0.5 AND exact AS within,
      CASE WHEN id = 0 THEN 0.5 ELSE rough END AS picked, coalesce(rough, exact) AS either
    FROM r WHERE id = 1
  both: SELECT exact AS v FROM r WHERE id = 1 UNION ALL SELECT rough FROM r WHERE id = 1
  calendar: |
    SELECT day + INTERVAL '90 minutes' AS later, day + INTERVAL '1 day' AS next, at < '9999-12-31' AS before, at > day AS after
    FROM r WHERE id = 1
  nested: |
    SELECT items[1].sku AS sku, counts[g] AS count, array_position(tags, 'x') - cardinality(tags) AS back, {'Aa': id} AS made
    FROM r WHERE id = 1
  nulls: SELECT (id, g) = (1, NULL) AS rows, (id, g) IN ((2, 'a'), (1, 'k')) AS listed, 5 = ANY([1, NULL]) AS any FROM r WHERE id = 1
  bare: SELECT tag FROM r CROSS JOIN UNNEST(tags) AS tag
  beside: SELECT u.tag FROM r CROSS JOIN LATERAL UNNEST(tags) AS u(tag)
  replaced: SELECT * REPLACE (id + 1 AS id) FROM (SELECT id FROM r WHERE id = 1)
  maps: SELECT CASE WHEN id = 1 THEN MAP {'a':1, 'b':2} ELSE MAP {'b':2, 'a':1} END AS m, count(*) AS n FROM r GROUP BY 1
  zoned: |
    SELECT date_trunc('hour', at, 'america/new_york') AS hour, date_trunc('day', at, 'America/Sao_Paulo') AS day,
      date_trunc('week', at, '+05:30') AS week
    FROM r WHERE id = 3
tests:
  - name: standard SQL means what it does elsewhere
    steps:
      - send: r
        value: {id: 1, g: k, rough: 1e-300, exact: 1.25, day: 3000-01-01, at: "3000-01-01T00:00:01Z", tags: [x, y], items: [{sku: s}], counts: {k: 7}}
      - {send: r, value: {id: 2}}
      - expect:
          doubles: [{above: true, listed: false, within: true, picked: 1e-300, either: 1e-300}]
          both: [{v: 1.25}, {v: 1e-300}]
          calendar: [{later: "3000-01-01T01:30:00Z", next: 3000-01-02, before: true, after: true}]
          nested: [{sku: s, count: 7, back: -1, made: {Aa: 1}}]
          nulls: [{rows: null, listed: true, any: null}]
          bare: [{tag: x}, {tag: y}]
          beside: [{tag: x}, {tag: y}]
          replaced: [{id: 2}]
          maps: [{m: {a: 1, b: 2}, n: 2}]
        dead_letters: 0
  - name: a repeated hour is two hours, and a day with no midnight starts when the clocks resume
    steps:
      - {send: r, value: {id: 3, at: "2018-11-04T05:30:00Z"}}
      - {send: r, value: {id: 3, at: "2018-11-04T06:30:00Z"}}
      - expect:
          zoned:
            - {hour: "2018-11-04T05:00:00Z", day: "2018-11-04T03:00:00Z", week: "2018-10-28T18:30:00Z"}
            - {hour: "2018-11-04T06:00:00Z", day: "2018-11-04T03:00:00Z", week: "2018-10-28T18:30:00Z"}
  - name: digits that could be a date or a count are refused
    steps:
      - {send: r, value: {id: 4, at: "20260131"}}
      - {send: r, value: {id: 4, day: "2026"}}
      - {send: r, value: {id: 4, at: "1767225600000"}}
      - {dead_letters: 2}
