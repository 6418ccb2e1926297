application: changes
sources:
  readings: {format: debezium-json, key: id, columns: {id: int, samples: array<double>}}
  items:
    format: debezium-json
    key: id
    on_truncate: dead_letter
    columns: {id: int, size: int, body: text, tags: array<int>}
  values:
    format: debezium-json
    kind: stream
    columns: {price: "decimal(8,2)", at: timestamp, clock: time, detail: struct<a int>}
  prices: {format: debezium-avro, key: id, columns: {id: int, note: text}}
  flat: {columns: {id: int, price: "decimal(8,2)"}}
  stamps: {format: debezium-json, key: id, time: "CAST(left(log, 10) AS timestamp)", columns: {id: int, log: text, n: int}}
  sales: {time: at, columns: {id: int, at: timestamp}}
views:
  read: SELECT * FROM values
  flattened: SELECT * FROM flat
  noted: SELECT s.id, p.note FROM sales s JOIN prices FOR SYSTEM_TIME AS OF s.at AS p ON p.id = s.id
  stamped: >-
    SELECT a.n, b.n AS m FROM sales s JOIN stamps FOR SYSTEM_TIME AS OF s.at AS a ON a.id = s.id
    JOIN stamps FOR SYSTEM_TIME AS OF s.at AS b ON b.id = s.id + 1
tests:
  - name: each kind of event, with and without a record key
    steps:
      - {send: items, key: 1, value: {op: r, after: {id: 1, size: 1}}}
      - {send: items, value: {op: c, before: null, after: {ID: 2, size: 2}}}
      - {send: items, key: 3, value: {schema: null, payload: {op: c, after: {id: 3}}}}
      - {send: items, key: 4, value: {op: c, after: {id: 4}}}
      - {send: items, key: 1, value: {op: u, before: null, after: {id: 1, size: 5}}}
      - {send: items, value: {op: u, before: {id: 2, size: 2}, after: {id: 8, size: 2}}}
      - {send: items, key: 9, value: {op: u, before: {id: 8}, after: {id: 9, size: 2}}}
      - {send: items, value: null}
      - {send: items, value: {op: d, before: {id: 3, size: 0}, after: null}}
      - {send: items, key: 4, value: null}
      - {send: items, value: {op: m, message: {prefix: a}}}
      - expect: &rows {items: [{id: 1, size: 5, body: null, tags: null}, {id: 9, size: 2, body: null, tags: null}]}
        dead_letters: 0
      - {send: items, value: {op: t}}
      - {send: items, key: 1, value: {id: 1, size: 7}}
      - {send: items, key: 1, value: {op: u, after: null}}
      - {expect: *rows, dead_letters: 3}
  - name: an unchanged large value is kept, wherever the key's home is
    partitions: 2
    steps:
      - {send: items, key: 1, partition: 0, value: {op: c, after: {size: 1, body: long, tags: [1]}}}
      - {send: items, key: 1, partition: 0, value: {op: u, after: {size: 2, body: &same __debezium_unavailable_value, tags: [2]}}}
      - {restart: true}
      - send: items
        key: 1
        partition: 1
        value:
          op: u
          after: {size: 3, body: *same, tags: [95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,108,117,101]}
      - {expect: {items: [{id: 1, size: 3, body: long, tags: [2]}]}, dead_letters: 0}
      - {send: items, key: 1, partition: 1, value: null}
      - {send: items, key: 1, partition: 1, value: {op: c, after: {size: 4, body: *same}}}
      - {expect: {items: [{id: 1, size: 4, body: null, tags: null}]}, dead_letters: 1}
  - name: a large array that becomes null is reported, since that is also how it is left out
    steps:
      - {send: readings, key: 1, value: {op: c, after: {samples: &many [1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]}}}
      - {send: readings, key: 2, value: {op: c, after: {samples: *many}}}
      - {send: readings, key: 3, value: {op: c, after: {samples: [0.5]}}}
      - {send: readings, key: 1, value: {op: u, source: &postgres {connector: postgresql}, after: {samples: null}}}
      - {send: readings, key: 2, value: {op: u, source: *postgres, before: {id: 2, samples: *many}, after: {samples: null}}}
      - {send: readings, key: 3, value: {op: u, source: *postgres, after: {samples: null}}}
      - expect: {readings: [{id: 1, samples: null}, {id: 2, samples: null}, {id: 3, samples: null}]}
        dead_letters: 1
  - name: a table whose versions are joined does not take the placeholder
    steps:
      - {send: prices, key: 1, value: {op: c, after: {note: long}}}
      - {send: prices, key: 1, value: {op: u, after: {note: *same}}}
      - {send: sales, value: {id: 1, at: "2026-01-01T00:00:00Z"}}
      - {expect: {noted: [{id: 1, note: long}]}, dead_letters: 1}
  - name: a version whose time is computed from an unchanged value is not joined
    steps:
      - {send: stamps, key: 1, value: {op: c, after: {log: "2020-01-01", n: 1}}}
      - {send: stamps, key: 2, value: {op: c, after: {log: "2020-01-01", n: 2}}}
      - {send: stamps, key: 2, value: {op: u, after: {log: *same, n: 3}}}
      - {send: sales, value: {id: 1, at: "2100-01-01T00:00:00Z"}}
      - expect: {stamped: [{n: 1, m: 2}], stamps: [{id: 1, log: "2020-01-01", n: 1}, {id: 2, log: "2020-01-01", n: 3}]}
        dead_letters: 2
  - name: with no schema, a value is read if it can mean only one thing
    steps:
      - {send: values, value: {op: c, after: {price: "+x4=", at: 1769853600123000, clock: 37800000000, detail: '{"a": 1}'}}}
      - {send: values, value: {op: u, after: {price: "-12.50", at: 1769853600123, clock: "10:30:00", detail: {a: 1}}}}
      - {send: values, value: {op: r, after: {price: {scale: 1, value: "gw=="}, at: "2026-01-31T11:00:00.123+01:00", clock: "10:30", detail: {a: 1}}}}
      - {send: values, value: {op: d, before: {price: 1}}}
      - {send: values, value: {op: c, after: {price: "1234"}}}
      - {send: values, value: {op: c, after: {at: 157766400000000}}}
      - {send: values, value: {op: c, after: {clock: 37800000}}}
      - expect:
          read: [&row {price: -12.5, at: "2026-01-31T10:00:00.123Z", clock: "10:30:00", detail: {a: 1}}, *row, *row]
        dead_letters: 3
  - name: a flattened event is read through Kafka Connect's wrapper
    steps:
      - send: flat
        value:
          schema:
            type: struct
            fields: [{field: id, type: int32}, {field: price, type: bytes, name: org.apache.kafka.connect.data.Decimal, parameters: {scale: "2"}}]
          payload: {id: 1, price: "+x4="}
      - expect: {flattened: [{id: 1, price: -12.5}]}
