# One row for each order, from three changing tables. A change to any of them updates it.
#   viewstream replay topologies/order_summary.yaml orders=topologies/data/order_rows.jsonl items=topologies/data/items.jsonl customers=topologies/data/customers.jsonl
application: order-summary
sources:
  orders:
    kind: table
    topic: shop.orders
    key: order_id
    columns: {order_id: bigint, customer_id: bigint}
  items:
    kind: table
    topic: shop.items
    key: item_id
    columns: {item_id: bigint, order_id: bigint, quantity: int, price: "decimal(10,2)"}
  customers:
    kind: table
    topic: shop.customers
    key: customer_id
    columns: {customer_id: bigint, name: text}
views:
  order_summary:
    sql: |
      WITH totals AS (SELECT order_id, count(*) AS items, sum(quantity * price) AS total FROM items GROUP BY order_id)
      SELECT o.order_id, c.name AS customer, coalesce(t.items, 0) AS items, t.total
      FROM orders o
      LEFT JOIN customers c ON c.customer_id = o.customer_id
      LEFT JOIN totals t ON t.order_id = o.order_id
    topic: order-summaries
tests:
  - name: rows come in any order, and foreign keys move
    partitions: 3
    steps:
      - {send: items, key: 1, value: {order_id: 7, quantity: 2, price: 4.50}}
      - {send: orders, key: 7, value: {customer_id: 1}}
      - {expect: {order_summary: [{order_id: 7, customer: null, items: 1, total: 9.00}]}}
      - {send: customers, key: 1, value: {name: Corner Cafe}}
      - {send: customers, key: 2, value: {name: Harbour Hotel}}
      - {send: items, key: 2, value: {order_id: 7, quantity: 1, price: 0.25}}
      - {expect: {order_summary: [{order_id: 7, customer: Corner Cafe, items: 2, total: 9.25}]}}
      - {send: orders, key: 7, value: {customer_id: 2}}
      - {send: items, key: 1, value: null}
      - {expect: {order_summary: [{order_id: 7, customer: Harbour Hotel, items: 1, total: 0.25}]}}
      - {send: orders, key: 7, value: null}
      - {expect: {order_summary: []}}
