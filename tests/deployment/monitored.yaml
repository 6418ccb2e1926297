# Has a published table, a window and a sink, so that every metric on the dashboard has a series.
application: shop-${STAGE}
sources:
  orders:
    columns: {store: text, amount: bigint not null}
views:
  sales_by_store:
    sql: SELECT store, sum(amount) AS total FROM orders GROUP BY store
    topic: sales-${STAGE}
    sink: {connection: shop, table: sales}
  orders_by_minute:
    sql: |
      SELECT window_start, count(*) AS orders
      FROM TUMBLE(orders, _timestamp, INTERVAL '1 minute') GROUP BY window_start
    grace: 1m
