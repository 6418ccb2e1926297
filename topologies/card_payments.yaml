# Payments that a terminal has sent twice are dropped. The rest get their card's account, as it is
# when they are processed, and the exchange rate that held when they were made.
#   viewstream replay topologies/card_payments.yaml payments=topologies/data/payments.jsonl cards=topologies/data/cards.jsonl rates=topologies/data/rates.jsonl
application: card-payments
sources:
  payments:
    columns: {payment_id: text, card: text, currency: text, amount: "decimal(10,2)", at: timestamp}
    time: at
  cards:
    kind: table
    key: card
    columns: {card: text, account: text}
  rates:
    kind: table
    key: currency
    columns: {currency: text, euros: "decimal(8,4)", since: timestamp}
    time: since
views:
  unique_payments:
    sql: SELECT * FROM payments QUALIFY row_number() OVER (PARTITION BY payment_id) = 1
    ttl: 1d
  enriched_payments:
    sql: |
      SELECT p.payment_id, c.account, round(p.amount * r.euros, 2) AS euros
      FROM unique_payments p
      LEFT JOIN cards FOR SYSTEM_TIME AS OF PROCTIME() AS c ON c.card = p.card
      LEFT JOIN rates FOR SYSTEM_TIME AS OF p.at AS r ON r.currency = p.currency
    grace: 1m
    topic: enriched-payments
    key: account
tests:
  - name: a payment counts once, at the rate of its own time
    steps:
      - {send: cards, key: c1, value: {account: a1}}
      - {send: rates, key: NOK, value: {euros: 0.08, since: "2026-03-01T09:00:00Z"}}
      - {send: rates, key: NOK, value: {euros: 0.09, since: "2026-03-01T09:00:40Z"}}
      - {send: payments, value: &first {payment_id: p1, card: c1, currency: NOK, amount: 100, at: "2026-03-01T09:00:30Z"}}
      - {restart: true}
      - {send: payments, value: *first}
      - {expect: {enriched_payments: []}}
      - {send: rates, key: NOK, value: {euros: 0.07, since: "2026-03-01T09:05:00Z"}}
      - {send: payments, value: {payment_id: p2, card: c1, currency: NOK, amount: 50, at: "2026-03-01T09:05:00Z"}}
      - {expect: {enriched_payments: [{payment_id: p1, account: a1, euros: 8.00}]}}
