# Only what is required.
image:
  repository: viewstream
topology: |
  application: minimal
  sources:
    orders:
      columns: {store: text}
  views:
    orders_by_store: SELECT store, count(*) AS orders FROM orders GROUP BY store
kafka:
  brokers: kafka:9092
auth:
  existingSecret: token
