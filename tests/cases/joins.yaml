application: joins
sources:
  orders: {columns: {id: int, store: text}}
  visits: {columns: {store: text, seconds: bigint}}
views:
  pairs: SELECT o.id FROM orders o JOIN visits v ON v.store = o.store
  renamed: SELECT id AS number FROM orders
  numbers: SELECT number FROM renamed UNION ALL SELECT seconds FROM visits
tests:
  - name: equal rows of a stream are all published, and a union keeps the name of a column that it widens
    steps:
      - {send: visits, value: {store: oslo, seconds: 5}}
      - {send: visits, value: {store: oslo, seconds: 6}}
      - {send: orders, value: {id: 1, store: oslo}}
      - expect:
          pairs: [{id: 1}, {id: 1}]
          numbers: [{number: 1}, {number: 5}, {number: 6}]
