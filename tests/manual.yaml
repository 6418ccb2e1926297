# What the manual's SQL can read. An example that is only a query, or only `views`, is checked with these.
application: manual
sources:
  orders:
    columns: {order_id: bigint, store: text, amount: "decimal(10,2)", at: timestamp, items: "array<struct<sku text, quantity int>>"}
    time: at
  order_events:
    columns: {order_id: bigint, status: text, at: timestamp}
  payments:
    columns: {order_id: bigint, card: text, currency: text, amount: "decimal(10,2)", at: timestamp}
    time: at
  loans:
    columns: {principal: "decimal(12,2)", days: int, at: timestamp, paid: timestamp}
  readings:
    columns: {room: int, celsius: double, at: timestamp}
    time: at
  cards:
    kind: table
    key: card
    columns: {card: text, account: text}
  rates:
    kind: table
    key: currency
    columns: {currency: text, euros: "decimal(8,4)"}
  scores:
    kind: table
    key: [game, player]
    columns: {game: text, player: text, points: int}
  webhooks:
    columns: {id: text, body: json}
