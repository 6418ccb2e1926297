application: shop-${STAGE}
sources:
  orders:
    columns: {store: text, amount: bigint not null}
views:
  sales_by_store: SELECT store, sum(amount) AS total FROM orders GROUP BY store
