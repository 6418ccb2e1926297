# A stream becomes a table, the table's changes are a stream, and that stream is the table again.
#   viewstream replay topologies/page_views.yaml page_views=topologies/data/page_views.jsonl
application: page-views
sources:
  page_views:
    columns: {user_id: text, page: text}
  replayed:
    kind: table
    topic: views-per-user
    key: user_id
    columns: {user_id: text, views: bigint}
views:
  views_per_user:
    sql: SELECT user_id, count(*) AS views FROM page_views GROUP BY user_id
    topic: views-per-user
  views_per_user_again: SELECT * FROM replayed
tests:
  - name: the replayed table equals the first
    partitions: 3
    steps:
      - {send: page_views, partition: 0, value: {user_id: u1, page: /}}
      - {send: page_views, partition: 1, value: {page: /}}
      - {restart: true}
      - {send: page_views, partition: 2, value: {user_id: u1, page: /docs}}
      - published:
          views_per_user:
            - {key: u1, value: {user_id: u1, views: 1}}
            - {key: u1, value: {user_id: u1, views: 2}}
            - {key: null, value: {user_id: null, views: 1}}
      - expect:
          views_per_user: &rows [{user_id: u1, views: 2}, {user_id: null, views: 1}]
          views_per_user_again: *rows
