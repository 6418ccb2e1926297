# Bank accounts that racing withdrawals cannot overdraw. docs/journals.md goes through it.
#   viewstream replay topologies/bank.yaml ledger=topologies/data/ledger.jsonl
application: bank
sources:
  ledger:
    kind: journal
    append: true
    key: account
    columns:
      account: text
      kind: text not null
      amount: decimal(12,2) not null
views:
  # Each account's snapshot. It changes in the commit of the append.
  balances: |
    SELECT account, sum(CASE kind WHEN 'deposit' THEN amount ELSE -amount END) AS balance, max(_version) AS version
    FROM ledger GROUP BY account
  # A queue for another service.
  large_withdrawals:
    sql: SELECT account, _version AS version, amount FROM ledger WHERE kind = 'withdrawal' AND amount >= 50
    topic: large-withdrawals
tests:
  - name: a balance comes with the version that it includes
    steps:
      - {send: ledger, value: {account: a1, kind: deposit, amount: 100}}
      - {send: ledger, value: {account: a2, kind: deposit, amount: 20}}
      - {send: ledger, value: {account: a1, kind: withdrawal, amount: 70}}
      - {restart: true}
      - {send: ledger, value: {account: a1, kind: withdrawal, amount: 5.50}}
      - expect:
          balances: [{account: a1, balance: 24.50, version: 3}, {account: a2, balance: 20, version: 1}]
          large_withdrawals: [{account: a1, version: 2, amount: 70}]
