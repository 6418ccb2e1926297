application: json
sources:
  events: {columns: {id: int, body: json}}
  notes: {columns: {note: text}}
  trips: {kind: table, key: id, columns: {id: int, took: interval}}
views:
  parts: |
    SELECT body -> 'user' AS user, body #>> '{items,0,sku}' AS first, body @> '{"paid": true}' AS is_paid FROM events
  items: |
    SELECT e.id, item.n, (item.value ->> 'count')::int AS count
    FROM events e, json_array_elements(body -> 'items') WITH ORDINALITY AS item(value, n)
  fields: SELECT f.key, f.value FROM events, json_each_text(body -> 'user') AS f
  kinds: {sql: "SELECT body, count(*) AS n FROM events GROUP BY body", topic: kinds}
  gathered: SELECT json_agg(id ORDER BY id) AS ids, json_object_agg(id, body -> 'paid') AS paid FROM events
  of_text: |
    SELECT note IS JSON AS is_json, CASE WHEN note IS JSON THEN json_value(note, '$.a[1]') END AS second,
           CASE WHEN note IS JSON OBJECT THEN json_query(note, '$.a') END AS list,
           CASE WHEN note IS JSON THEN json_exists(note, '$.b') END AS has_b
    FROM notes
  durations: SELECT sum(took) AS total, median(took) AS usual, count(DISTINCT took) AS kinds FROM trips
tests:
  - name: parts of a document, which may come in a string
    steps:
      - {send: events, value: {id: 1, body: {user: {name: ann, age: 30}, items: [{sku: a, count: 2}, {count: 3}], paid: true}}}
      - {send: events, value: {id: 2, body: '{"items": [], "paid": false}'}}
      - expect:
          parts: [{user: {age: 30, name: ann}, first: a, is_paid: true}, {user: null, first: null, is_paid: false}]
          items: [{id: 1, n: 1, count: 2}, {id: 1, n: 2, count: 3}]
          fields: [{key: age, value: "30"}, {key: name, value: ann}]
          gathered: [{ids: [1, 2], paid: {"1": true, "2": false}}]
        dead_letters: 0
  - name: documents that differ only in their spelling are one group
    steps:
      - {send: events, raw: '{"id": 1, "body": {"b": 1, "a": 2.0}}'}
      - {send: events, raw: '{"id": 2, "body": { "a":2.00,"b":1 }}'}
      - {restart: true}
      - {expect: {kinds: [{body: '{"a": 2.0, "b": 1}', n: 2}]}}
  - name: the standard's functions read text
    steps:
      - {send: notes, value: {note: '{"a": [1, "two"]}'}}
      - {send: notes, value: {note: hello}}
      - expect:
          of_text:
            - {is_json: true, second: two, list: [1, two], has_b: false}
            - {is_json: false, second: null, list: null, has_b: null}
        dead_letters: 0
  - name: intervals are columns, in either spelling
    steps:
      - {send: trips, key: 1, value: {took: PT24H}}
      - {send: trips, key: 2, value: {took: 1 day}}
      - {send: trips, key: 3, value: {took: "00:30:00"}}
      - {expect: {durations: [{total: "1 day 24:30:00", usual: 1 day, kinds: 2}]}}
      - {send: trips, key: 1, value: null}
      - {expect: {durations: [{total: "1 day 00:30:00", usual: "12:15:00", kinds: 2}]}, dead_letters: 0}
