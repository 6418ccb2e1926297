application: subqueries
sources:
  orders: {kind: table, key: id, columns: {id: int, customer: int, total: int}}
  customers: {kind: table, key: id, columns: {id: int, name: text}}
views:
  above_own_average: |
    SELECT id FROM orders o WHERE total > (SELECT avg(total) FROM orders WHERE customer = o.customer)
  only_order: SELECT name, (SELECT id FROM orders WHERE customer = c.id) AS order_id FROM customers c
  smaller_ones: SELECT id, (SELECT count(*) FROM orders WHERE total < o.total) AS n FROM orders o
  largest: SELECT id FROM orders WHERE total >= ALL (SELECT total FROM orders)
  best_order: |
    SELECT c.name, best.total FROM customers c
    LEFT JOIN LATERAL (SELECT total FROM orders WHERE customer = c.id ORDER BY total DESC LIMIT 1) best ON true
  with_no_order: SELECT id FROM customers EXCEPT SELECT customer FROM orders
  subtotals:
    sql: SELECT customer, grouping(customer) AS is_total, sum(total) AS total FROM orders GROUP BY ROLLUP (customer)
    topic: subtotals
tests:
  - name: with no rows, a count is 0, a value is NULL, and a rollup has its total
    steps:
      - {expect: {subtotals: [{customer: null, is_total: 1, total: null}]}}
      - {send: customers, key: 1, value: {name: ann}}
      - expect:
          only_order: [{name: ann, order_id: null}]
          best_order: [{name: ann, total: null}]
          with_no_order: [{id: 1}]
      - {send: orders, key: 1, value: {customer: 1, total: 5}}
      - expect:
          smaller_ones: [{id: 1, n: 0}]
          with_no_order: []
          subtotals: [{customer: null, is_total: 1, total: 5}, {customer: 1, is_total: 0, total: 5}]
  - name: a change within a subquery changes the rows around it
    steps:
      - {send: orders, key: 1, value: {customer: 1, total: 5}}
      - {send: orders, key: 2, value: {customer: 1, total: 9}}
      - {expect: {above_own_average: [{id: 2}], largest: [{id: 2}], smaller_ones: [{id: 1, n: 0}, {id: 2, n: 1}]}}
      - {restart: true}
      - {send: orders, key: 3, value: {customer: 1, total: 1}}
      - {send: orders, key: 2, value: null}
      - {expect: {above_own_average: [{id: 1}], largest: [{id: 1}], smaller_ones: [{id: 1, n: 1}, {id: 3, n: 0}]}}
      - {send: orders, key: 4, value: {customer: 2, total: null}}
      - {expect: {largest: []}, dead_letters: 0}
  - name: a row whose subquery has several values is a dead letter, and comes back when it has one
    steps:
      - {send: customers, key: 1, value: {name: ann}}
      - {send: orders, key: 1, value: {customer: 1, total: 5}}
      - {send: orders, key: 2, value: {customer: 1, total: 9}}
      - {expect: {only_order: []}, dead_letters: 1}
      - {send: orders, key: 1, value: null}
      - {expect: {only_order: [{name: ann, order_id: 2}]}, dead_letters: 1}
