application: joins
sources:
  orders: {columns: {id: int, store: text}}
  visits: {columns: {store: text, seconds: bigint}}
  prices: {kind: table, key: id, columns: {id: int, price: int}}
views:
  unequal: SELECT coalesce(a.id, b.id) AS id, a.price FROM prices a FULL JOIN prices b ON a.id = b.id AND a.price < b.price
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
  - name: a full join keeps both rows of one key that fail its further condition
    steps:
      - {send: prices, key: 1, value: {price: 5}}
      - {expect: {unequal: [{id: 1, price: 5}, {id: 1, price: null}]}}
