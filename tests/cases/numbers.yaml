application: numbers
sources:
  n:
    kind: table
    key: id
    columns: {id: int, whole: bigint, exact: "decimal(20,17)", tenths: "decimal(3,1)", rough: double}
views:
  digits: SELECT id, exact, tenths FROM n WHERE exact IS NOT NULL
  sums: SELECT sum(whole) AS whole, sum(rough) AS rough, avg(tenths) AS mean FROM n
  above_one: {sql: "SELECT 1 AS k, sum(whole) AS total FROM n GROUP BY 1 HAVING sum(whole) > 1", topic: above-one}
  arithmetic: SELECT id, whole + 1 AS next, -whole AS opposite FROM n
  guarded: SELECT sum(6 / whole) FILTER (WHERE whole <> 0) AS total FROM n WHERE whole = 0 OR 6 / whole > 0
  small: SELECT id FROM n WHERE rough > 0.0 AND rough < 0.1
tests:
  - name: every digit survives
    steps:
      - {send: n, key: 1, value: {exact: 0.99999999999999999, tenths: 10.0}}
      - expect: {digits: [{id: 1, exact: 0.99999999999999999, tenths: 10.0}]}
  - name: a sum publishes nothing before HAVING holds, and never half an update
    partitions: 3
    steps:
      - {send: n, key: 1, value: {whole: 1}}
      - published: {above_one: []}
      - {send: n, key: 2, value: {whole: 2}}
      - {send: n, key: 1, value: {whole: 8}}
      - {send: n, key: 1, value: {whole: 8, rough: 1}}
      - {send: n, key: 1, value: null}
      - {send: n, key: 2, value: null}
      - published:
          above_one:
            - {key: 1, value: {k: 1, total: 3}}
            - {key: 1, value: {k: 1, total: 10}}
            - {key: 1, value: {k: 1, total: 2}}
            - {key: 1, value: null}
  - name: doubles retract exactly, and so does NaN
    steps:
      - expect: {sums: [{whole: null, rough: null, mean: null}]}
      - {send: n, key: 1, value: {rough: 1e300}}
      - {send: n, key: 2, value: {rough: 1e-300}}
      - {send: n, key: 3, value: {rough: .nan}}
      - expect: {sums: [{whole: null, rough: .nan, mean: null}], small: [{id: 2}]}
      - {send: n, key: 1, value: {tenths: 0.2}}
      - {send: n, key: 3, value: {tenths: 0.0}}
      - {send: n, key: 4, value: {tenths: 0.0}}
      - expect: {sums: [{whole: null, rough: 1e-300, mean: 0.06667}]}
  - name: overflow is an error, and the sum recovers from it
    steps:
      - {send: n, key: 1, value: {whole: 9223372036854775807}}
      - {send: n, key: 2, value: {whole: 1}}
      - expect: {sums: [], arithmetic: [{id: 2, next: 2, opposite: -1}]}
        dead_letters: 3
      - {send: n, key: 2, value: {whole: -9223372036854775808}}
      - expect: {sums: [{whole: -1, rough: null, mean: null}], arithmetic: []}
  - name: what a condition rules out is not evaluated
    steps:
      - {send: n, key: 1, value: {whole: 0}}
      - {send: n, key: 2, value: {whole: 3}}
      - {expect: {guarded: [{total: 2}]}, dead_letters: 0}
