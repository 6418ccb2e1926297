application: own-topic
sources:
  orders: {columns: {id: int, shop: text}}
views:
  openings: SELECT shop, min(id) AS id FROM orders GROUP BY shop
  placed: |
    SELECT o.id, f.id AS first FROM orders o LEFT JOIN openings FOR SYSTEM_TIME AS OF PROCTIME() f ON f.shop = o.shop
tests:
  - name: an event meets the row that it has made, at whichever task that is
    partitions: 3
    steps:
      - {send: orders, partition: 0, value: {id: 1, shop: a}}
      - {send: orders, partition: 0, value: {id: 2, shop: b}}
      - {send: orders, partition: 0, value: {id: 3, shop: c}}
      - {send: orders, partition: 0, value: {id: 4, shop: d}}
      - expect: {placed: [{id: 1, first: 1}, {id: 2, first: 2}, {id: 3, first: 3}, {id: 4, first: 4}]}
