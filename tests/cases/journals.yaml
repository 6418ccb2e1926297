application: journals
sources:
  log: {kind: journal, key: k, time: at, columns: {k: text, n: int, at: timestamp}}
  # Only a journal has `_version` built in.
  documents: {kind: table, key: k, columns: {k: text, _version: int}}
views:
  whole: SELECT * FROM log WHERE _version = 2
  joined: SELECT l.*, d.* EXCLUDE (k) FROM log l JOIN documents d ON d.k = l.k AND d._version = l._version
  by_minute:
    sql: SELECT window_start, max(_version) AS version FROM TUMBLE(log, at, INTERVAL '1 minute') GROUP BY window_start
    grace: 1s
    emit: final
tests:
  - name: versions count the records that are events, and `*` leaves them out
    steps:
      - {send: documents, value: {k: a, _version: 2}}
      - {send: log, key: a, value: {n: 1, at: 1000}}
      - {send: log, key: a, value: null}
      - {send: log, key: a, raw: "{"}
      - {send: log, value: {n: 7, at: 1500}}
      - {send: log, value: {k: a, n: 2, at: 2000}}
      - {send: log, key: a, value: {n: 3, at: 70000}}
      - expect:
          whole: [{k: a, n: 2, at: 2000}]
          joined: [{k: a, n: 2, at: 2000, _version: 2}]
          by_minute: [{window_start: 0, version: 2}]
        dead_letters: 2
