# An order's current status from its events, and how many orders are in each status.
#   viewstream replay topologies/order_status.yaml order_events=topologies/data/order_events.jsonl
application: order-status
sources:
  order_events:
    key: order_id
    columns: {order_id: bigint, status: text, at: timestamp}
    time: at
views:
  order_status:
    sql: |
      SELECT order_id, last_value(status ORDER BY at) AS status, max(at) AS since
      FROM order_events GROUP BY order_id
    topic: order-status
  orders_by_status: SELECT status, count(*) AS orders FROM order_status GROUP BY status
tests:
  - name: an event that comes late does not turn the status back
    steps:
      - {send: order_events, key: 7, value: {status: placed, at: "2026-03-01T09:00:00Z"}}
      - {send: order_events, key: 7, value: {status: shipped, at: "2026-03-01T15:00:00Z"}}
      - {send: order_events, key: 7, value: {status: paid, at: "2026-03-01T09:01:00Z"}}
      - expect:
          order_status: [{order_id: 7, status: shipped, since: "2026-03-01T15:00:00Z"}]
          orders_by_status: [{status: shipped, orders: 1}]
