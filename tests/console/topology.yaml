application: shop
sources:
  orders:
    columns:
      order_id: bigint
      store: text
      customer: text
      amount: decimal(30,2)
      quantity: int
      tags: array<bigint>
  customers:
    kind: table
    key: customer
    columns: {customer: text, country: text}
  refunds:
    kind: journal
    append: true
    key: store
    columns: {store: text, amount: "decimal(30,2)"}
views:
  sales_by_store:
    sql: SELECT store, count(*) AS orders, sum(amount) AS total, max(order_id) AS last_order FROM orders GROUP BY store
    topic: sales-by-store
  unit_prices: SELECT order_id, store, customer, amount / quantity AS price, tags FROM orders
  prices_by_country: |
    SELECT c.country, p.store, max(p.price) AS highest
    FROM unit_prices p JOIN customers c ON p.customer = c.customer GROUP BY c.country, p.store
  refunds_by_store: SELECT store, sum(amount) AS refunded FROM refunds GROUP BY store
  net_sales: |
    SELECT s.store, s.total - coalesce(r.refunded, 0) AS net
    FROM sales_by_store s LEFT JOIN refunds_by_store r ON s.store = r.store
  countries: SELECT country FROM customers
