application: nested
sources:
  orders:
    columns:
      id: int
      items: array<struct<Sku text, qty int>>
      ship: struct<City text, zip int>
      at: timestamp
views:
  lines: SELECT o.id, item.sku, item['QTY'] AS qty FROM orders o CROSS JOIN UNNEST(o.items) AS u(item)
  skus: SELECT array_agg(item.sku) AS skus FROM (SELECT unnest(items) AS item FROM orders)
  places: SELECT ship.city, ship.zip + 1 AS next FROM orders
  days: SELECT date_trunc('day', at, 'Asia/Tokyo') AS day, count(*) FROM orders GROUP BY ALL
tests:
  - name: arrays unnest in order, and a NULL struct has NULL fields
    steps:
      - {send: orders, value: {id: 1, items: [{sku: b, qty: 2}, {sku: a}], ship: {city: Lima, zip: 1}}}
      - {send: orders, value: {id: 2, items: [], ship: null, at: "2026-01-01T16:00:00Z"}}
      - expect:
          lines: [{id: 1, Sku: b, qty: 2}, {id: 1, Sku: a, qty: null}]
          skus: [{skus: [b, a]}]
          places: [{City: Lima, next: 2}, {City: null, next: null}]
          days: [{day: null, count(*): 1}, {day: "2026-01-01T15:00:00Z", count(*): 1}]
