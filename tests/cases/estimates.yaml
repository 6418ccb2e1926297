application: estimates
sources:
  ranges: {kind: table, key: id, columns: {id: int, low: int, high: int}}
views:
  numbers: SELECT n FROM ranges, generate_series(low, high) AS n
  errors: |
    SELECT abs(approx_count_distinct(n) / count(DISTINCT n)::float8 - 1) < 0.04 AS is_count_near,
           abs(approx_percentile(n, 0.9) / percentile_disc(0.9) WITHIN GROUP (ORDER BY n) - 1) < 0.004 AS is_percentile_near
    FROM numbers
  count: SELECT approx_count_distinct(n) AS n FROM numbers
tests:
  - name: estimates stay near as values come and go
    steps:
      - {send: ranges, key: 1, value: {low: 1, high: 20000}}
      - {send: ranges, key: 2, value: {low: 1, high: 7}}
      - {expect: {errors: [{is_count_near: true, is_percentile_near: true}]}}
      - {send: ranges, key: 1, value: null}
      - {expect: {errors: [{is_count_near: true, is_percentile_near: true}], count: [{n: 7}]}}
