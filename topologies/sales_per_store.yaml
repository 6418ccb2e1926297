# Running totals for each store, published as a table.
#   viewstream replay topologies/sales_per_store.yaml orders=topologies/data/orders.jsonl
application: sales
sources:
  orders:
    columns:
      order_id: bigint
      store: text
      amount: decimal(10,2) not null
      at: timestamp
    time: at
views:
  sales_by_store:
    sql: |
      SELECT store, count(*) AS orders, sum(amount) AS total, max(at) AS last_order
      FROM orders GROUP BY store
    topic: sales-by-store
tests:
  - name: orders add up, exactly
    steps:
      - {send: orders, value: {order_id: 1, store: oslo, amount: 0.10, at: "2026-03-01T09:00:00Z"}}
      - {send: orders, value: {order_id: 2, store: oslo, amount: 0.20, at: "2026-03-01T09:05:00Z"}}
      - expect:
          sales_by_store: [{store: oslo, orders: 2, total: 0.30, last_order: "2026-03-01T09:05:00Z"}]
  - name: an order with no amount is a dead letter
    steps:
      - {send: orders, value: {order_id: 1, store: oslo}}
      - {expect: {sales_by_store: []}, dead_letters: 1}
