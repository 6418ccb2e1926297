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
    indexes: [country]
  refunds:
    kind: journal
    append: true
    key: store
    columns: {store: text, amount: "decimal(30,2)"}
  stock:
    kind: table
    key: item
    columns: {item: bigint, units: int}
  visits:
    columns: {at: timestamp}
    time: at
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
  countries: SELECT country FROM customers WHERE country <> '<img src=x onerror=alert(3)>'
  visits_by_minute_for_as_long_as_they_are_of_any_interest_to_anyone:
    sql: SELECT window_start, count(*) AS visits FROM TUMBLE(visits, at, INTERVAL '1 minute') GROUP BY window_start
    grace: 1s
    retention: 5m
