application: time
sources:
  events:
    columns: {id: int, at: timestamp}
    time: at
  prices:
    kind: table
    key: id
    columns: {id: int, at: timestamp}
    time: at
    ttl: 1m
views:
  closed:
    sql: SELECT window_start, count(*) AS n FROM TUMBLE(events, at, INTERVAL '10 seconds') GROUP BY window_start
    grace: 5s
    emit: final
    retention: 1m
  firsts:
    sql: SELECT id, at FROM events QUALIFY row_number() OVER (PARTITION BY id) = 1
    ttl: 30s
tests:
  - name: a partition that was never written holds windows open only until it is idle
    partitions: 2
    steps:
      - {send: events, partition: 0, value: {id: 1, at: 1000}}
      - {send: events, partition: 0, value: {id: 2, at: 20000}}
      - {expect: {closed: []}}
      - {advance: 1m}
      - {expect: {closed: [{window_start: 0, n: 1}]}}
      - {send: events, partition: 1, value: {id: 3, at: 2000}}
      - {expect: {closed: [{window_start: 0, n: 1}]}, dead_letters: 1}
  - name: a partition that is behind is not late for what another has seen
    partitions: 2
    steps:
      - {send: events, partition: 1, value: {id: 1, at: 1000}}
      - {send: events, partition: 0, value: {id: 2, at: 40000}}
      - {send: events, partition: 1, value: {id: 3, at: 2000}}
      - {send: events, partition: 1, value: {id: 4, at: 15000}}
      - {expect: {closed: [{window_start: 0, n: 2}]}, dead_letters: 0}
  - name: a record for a closed window is still late after a restart
    steps:
      - {send: events, value: {id: 1, at: 1000}}
      - {send: events, value: {id: 2, at: 15000}}
      - {restart: true}
      - {send: events, value: {id: 3, at: 2000}}
      - {expect: {closed: [{window_start: 0, n: 1}]}, dead_letters: 1}
  - name: a time far in the future closes nothing
    clock: 1000
    steps:
      - {send: events, value: {id: 1, at: "2099-01-01T00:00:00Z"}}
      - {send: events, value: {id: 2, at: 1000}}
      - {send: events, value: {id: 3, at: 15000}}
      - {expect: {closed: [{window_start: 0, n: 1}]}, dead_letters: 0}
  - name: a window is gone once its retention is over
    steps:
      - {send: events, value: {id: 1, at: 1000}}
      - {send: events, value: {id: 2, at: 69999}}
      - {expect: {closed: [{window_start: 0, n: 1}]}}
      - {send: events, value: {id: 3, at: 70000}}
      - {expect: {closed: []}}
  - name: a key is a duplicate until its ttl is up
    steps:
      - {send: events, value: {id: 1, at: 1000}}
      - {send: events, value: {id: 1, at: 30999}}
      - {restart: true}
      - {send: events, value: {id: 1, at: 31000}}
      - {send: events, value: {id: 1, at: 32000}}
      - {expect: {firsts: [{id: 1, at: 1000}, {id: 1, at: 31000}]}}
  - name: an update gives a table's row its ttl anew
    steps:
      - {send: prices, key: 1, value: {at: 0}}
      - {send: prices, key: 2, value: {at: 0}}
      - {send: prices, key: 2, value: {at: 30000}}
      - {send: prices, key: 3, value: {at: 60000}}
      - {expect: {prices: [{id: 2, at: 30000}, {id: 3, at: 60000}]}}
