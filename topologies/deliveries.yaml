# "How many packages were delivered last week?", in both its senses: the past seven days, and each
# calendar week where the depots are.
#   viewstream replay topologies/deliveries.yaml scans=topologies/data/scans.jsonl
application: deliveries
sources:
  scans:
    columns: {package: text, depot: text, status: text, at: timestamp}
    time: at
views:
  past_seven_days: |
    SELECT count(DISTINCT package) AS packages
    FROM scans WHERE status = 'delivered' AND at > now() - INTERVAL '7 days'
  by_week: |
    SELECT depot, date_trunc('week', at, 'Europe/Oslo') AS week, count(*) AS deliveries
    FROM scans WHERE status = 'delivered' GROUP BY ALL
tests:
  - name: Sunday night in UTC is Monday in Oslo
    steps:
      - {send: scans, value: {package: a, depot: north, status: delivered, at: "2026-03-01T22:30:00Z"}}
      - {send: scans, value: {package: b, depot: north, status: loaded, at: "2026-03-01T23:00:00Z"}}
      - {send: scans, value: {package: b, depot: north, status: delivered, at: "2026-03-01T23:30:00Z"}}
      - expect:
          past_seven_days: [{packages: 2}]
          by_week:
            - {depot: north, week: "2026-02-23T00:00:00+01:00", deliveries: 1}
            - {depot: north, week: "2026-03-02T00:00:00+01:00", deliveries: 1}
      - {advance: 167h}
      - {expect: {past_seven_days: [{packages: 1}]}}
      - {advance: 1h}
      - {expect: {past_seven_days: [{packages: 0}]}}
