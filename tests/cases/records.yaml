application: records
sources:
  s:
    timestamp_unit: seconds
    columns: {userId: int, at: timestamp, day: date, price: "decimal(4,2)"}
  cased: {columns: {a: int, A: int}}
  by_int32: {kind: table, key: k, key_format: int32, columns: {k: int, v: text}}
  by_pair: {kind: table, key: [day, k], columns: {k: bigint, day: date, v: text}}
  by_int64: {kind: table, topic: wide, key: k, key_format: int64, columns: {k: int, v: text}}
  by_json: {kind: table, topic: pairs, key: [day, k], columns: {k: bigint, day: date, v: text}}
views:
  rows: SELECT * FROM s
  both: SELECT a AS lower, A AS upper FROM cased
  wide: {sql: SELECT * FROM by_int32, topic: wide, key_format: int64}
  pairs: {sql: SELECT * FROM by_pair, topic: pairs}
  rekeyed: {sql: SELECT USERID FROM s, topic: rekeyed, key: userid}
  places: {sql: "SELECT *, _partition AS p, _offset AS o, _timestamp AS t FROM cased", topic: places}
tests:
  - name: other spellings give the same row
    steps:
      - {send: s, value: {userId: 4, at: "2026-01-01T10:00:00Z", day: 2026-01-01, price: 1.50}}
      - {send: s, value: {USERID: "4", at: "2026-01-01 12:00:00+02:00", day: 2026/1/1, price: "1.5", more: [1]}}
      - {send: s, raw: "{\n  \"userid\": 4.0, \"at\": 1767261600, \"day\": 20454, \"price\": 15e-1\n}\n"}
      - {send: s, value: null}
      - expect:
          rows:
            - &row {userId: 4, at: "2026-01-01T10:00:00Z", day: 2026-01-01, price: 1.5}
            - *row
            - *row
        dead_letters: 0
  - name: nothing is misread, and neighbours are untouched
    steps:
      - {send: s, value: {userId: 1.9}}
      - {send: s, value: {userId: 2147483648}}
      - {send: s, value: {price: 1.005}}
      - {send: s, value: {price: 100}}
      - {send: s, value: {day: 01/02/2026}}
      - {send: s, value: {at: 1767261600000000}}
      - {send: s, value: {userid: 1, USERID: 2}}
      - {send: s, raw: '{"userId": 1}{"userId": 2}'}
      - {send: s, raw: '{"userId": 1'}
      - {send: s, value: {userId: 7}}
      - {published: {rekeyed: [{key: 7, value: {userId: 7}}]}, dead_letters: 9}
  - name: an exact name wins, and a stream keeps its record's key
    partitions: 2
    steps:
      - {send: cased, key: k, partition: 1, time: 5, value: {A: 2, a: 1}}
      - expect: {both: [{lower: 1, upper: 2}]}
      - published: {places: [{key: k, value: {a: 1, A: 2, p: 1, o: 0, t: 5}}]}
  - name: a table reads back from its topic in each key format
    partitions: 3
    steps:
      - {send: by_int32, key: -1, value: {v: x}}
      - {send: by_int32, key: 2, value: {v: y}}
      - {send: by_int32, key: 2, value: null}
      - {send: by_pair, key: {day: 2026-01-01, k: null}, value: {v: z}}
      - expect:
          by_int64: [{k: -1, v: x}]
          by_json: [{day: 2026-01-01, k: null, v: z}]
  - name: a table record with no key takes it from the value, or is a dead letter
    steps:
      - {send: by_int32, value: {k: 1, v: x}}
      - {send: by_int32, value: {v: y}}
      - {send: by_int32, value: null}
      - {expect: {by_int32: [{k: 1, v: x}]}, dead_letters: 2}
  - name: log order decides a key that has moved between partitions
    partitions: 2
    steps:
      - {send: by_int32, key: 1, partition: 0, time: 20, value: null}
      - {send: by_int32, key: 1, partition: 1, time: 10, value: {v: older}}
      - expect: {by_int32: []}
      - {send: by_int32, key: 1, partition: 1, time: 30, value: {v: newer}}
      - expect: {by_int32: [{k: 1, v: newer}]}
