# Each caret marks an error that `validate` must report, on the line above it.
application: shop
tasks: many
#      ^ give a whole number
sources:
  orders:
    columns: {userId: text, amount: "decimal(10,2)", n: int, at: timestamp}
    time: n
#         ^ must be a timestamp
    time: at
#   ^ duplicate key
    ttl: 1h
#   ^ this is a stream
  machines:
# ^ has no `key`
    kind: table
    format: xml
#           ^ unknown value `xml`
    topic: ${NO_SUCH_VARIABLE}
#          ^ is not set
    columns: {price: decimal(10,2)}
#                    ^ quote a type that has a comma
  events: {kind: journal, columns: {a: int}}
# ^ the journal `events` has no `key`
  plain: {append: true, columns: {a: int}}
#         ^ only a journal takes appends
  read: {kind: journal, key: a, partitions: 2, columns: {a: int}}
#                               ^ is for a journal with `append: true`
  new: {kind: journal, key: a, append: true, start: latest, columns: {a: int}}
#                                            ^ must know every earlier version
  own: {kind: journal, key: a, columns: {a: int, _Version: int}}
#                                                ^ is built in
  kept: {kind: journal, key: a, append: true, topic: ledger, columns: {a: int}}
  kept_too: {kind: journal, key: a, append: true, topic: ledger, columns: {a: int}}
# ^ `kept` writes to `ledger` too
  misspelt: {columns: {é: itn}}
#                         ^ did you mean `int`?
  other: {colums: {}, columns: {a: int}}
#         ^ did you mean `columns`?
  lines: {format: text, columns: {a: int, b: int}}
#         ^ a `text` value is one column
  truncated: {on_truncate: fail, columns: {a: int}}
#             ^ is for Debezium's formats
  flat: {flattened: true, columns: {a: int}}
#        ^ is for Debezium's formats
  boxed: {envelope: connect, format: avro, columns: {a: int}}
#         ^ is for `format: json`
  timed: {timestamp_unit: {mad: seconds}, columns: {made: timestamp}}
#                          ^ did you mean `made`?
  counted: {timestamp_unit: {a: seconds}, columns: {a: int}}
#                            ^ takes no unit
  stored: {format: avro, kind: journal, key: a, append: true, columns: {a: int}}
#          ^ stores them as JSON
  unstored: {indexes: [a], columns: {a: int}}
#            ^ only a table can have indexes
  unknown: {kind: table, key: a, indexes: [[a, emial]], columns: {a: int, email: text}}
#                                              ^ did you mean `email`?
  doubled: {kind: table, key: a, indexes: [[b, B]], columns: {a: int, b: int}}
#                                              ^ is in this index twice
  repeated: {kind: table, key: a, indexes: [[b], b], columns: {a: int, b: int}}
#                                                ^ is listed twice
  bare: {kind: table, key: a, indexes: b, columns: {a: int, b: int}}
#                                      ^ must be a list
views:
  unindexed: {indexes: [n], sql: SELECT n FROM orders}
#                       ^ this view is a stream
  unselected: {indexes: [at], sql: SELECT count(*) AS c FROM orders GROUP BY n}
#                        ^ no column `at` to index
  spaced: {format: avro, topic: spaced, sql: SELECT n AS "a b" FROM orders}
#                  ^ `a b` cannot name a field in Avro
  wide: {format: text, topic: wide, sql: SELECT * FROM orders}
#                ^ a `text` value is one column
  block: |
    SELECT USERID, -- a comment is fine here
      sum(amuont) AS total FROM orders GROUP BY userid
#         ^ did you mean `amount`?
  quoted: "SELECT \"n\",\n uper(userId) FROM orders"
#                          ^ did you mean `upper`?
  comment: SELECT n -- FROM orders
#                   ^ would swallow the rest
  syntax: SELECT n FROM orders WHERE n = = 1
#                                        ^ invalid SQL
  cut: SELECT n FROM orders WHERE (n >
#                                    ^ invalid SQL
  volatile: SELECT random() FROM orders
#                  ^ is volatile
  clock: SELECT now() AS at FROM orders
#               ^ every row would keep changing
  looked_up: SELECT 1 FROM orders a JOIN orders FOR SYSTEM_TIME AS OF PROCTIME() AS b ON a.n = b.n
#                                               ^ the table's whole key
  ungrouped: SELECT n, count(*) FROM orders
#                   ^ must appear in GROUP BY
  mistyped: SELECT n, sum(userId) FROM orders GROUP BY n
#                     ^ `sum` cannot take text
  arity: SELECT n, upper(n, n) FROM orders
#                  ^ `upper` cannot take int and int
  operands: SELECT n FROM orders WHERE n + userId > 1
#                                      ^ `+` cannot take int and text
  wraps: SELECT n + (9223372036854775807 + 1) AS n FROM orders
#               ^ overflow
  zone: SELECT date_trunc('day', at, 'Mars') AS day FROM orders
#              ^ is not a time zone
  instant: SELECT CAST(n AS timestamp) AS at FROM orders
#                      ^ int cannot be cast to timestamp
  extracted: SELECT json_extract(userId, 'a') AS a FROM orders
#                   ^ unknown function
  pattern: SELECT n FROM orders WHERE userId ~ '\bx'
#                                     ^ \y
  missing: SELECT * FROM ordrs
#                        ^ did you mean `orders`?
  ping: SELECT * FROM pong
#                     ^ depends on itself
  pong: SELECT * FROM ping
  keyless: {sql: SELECT count(*) AS c FROM orders GROUP BY n, topic: out}
#                                                                    ^ leaves out `n`
  rekeyed: {sql: "SELECT n, count(*) AS c FROM orders GROUP BY n", key: c}
#                                                                       ^ keys this table by (n)
  downstream: SELECT * FROM block
  flink: SELECT window_start FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(at), INTERVAL '1' MINUTE))
#                                                    ^ write `FROM TUMBLE(orders
  grouped: SELECT count(*) FROM orders GROUP BY TUMBLE(at, INTERVAL '1' MINUTE)
#                                               ^ write `FROM TUMBLE(orders
  flowing: {sql: SELECT n FROM orders, sink: {connection: db, table: t}}
#                                      ^ only a table can have a sink
  bagged: {sql: SELECT count(*) AS c FROM orders GROUP BY n, sink: {connection: db, table: t}}
#                                                            ^ none among its columns
  leaking: {sql: SELECT count(*) AS c FROM orders, sink: {connection: 'postgres://u:p@h', table: t}}
#                                                                     ^ not the name of a connection
  misnamed: {sql: SELECT count(*) AS c FROM orders, sink: {connection: db, table: t; DROP TABLE u}}
#                                                                                 ^ is not the name of a table
  nowhere: {sql: SELECT count(*) AS c FROM orders, sink: {connection: db}}
#                                                  ^ needs a `connection` and a `table`
