# A user's clicks are one session until they pause for over half an hour.
#   viewstream replay topologies/user_sessions.yaml clicks=topologies/data/clicks.jsonl
application: visits
sources:
  clicks:
    columns: {user_id: text, page: text, at: timestamp}
    time: at
views:
  sessions:
    sql: |
      SELECT user_id, window_start, window_end, count(*) AS clicks, first_value(page ORDER BY at) AS entry_page
      FROM SESSION(clicks, at, INTERVAL '30 minutes') GROUP BY user_id, window_start, window_end
    grace: 1h
    retention: 7d
    topic: sessions
tests:
  - name: a delayed click joins two sessions, and one that is too late is a dead letter
    steps:
      - {send: clicks, value: {user_id: ana, page: /home, at: "2026-03-01T09:00:00Z"}}
      - {send: clicks, value: {user_id: ana, page: /cart, at: "2026-03-01T09:50:00Z"}}
      - expect:
          sessions:
            - {user_id: ana, window_start: "2026-03-01T09:00:00Z", window_end: "2026-03-01T09:00:00Z", clicks: 1, entry_page: /home}
            - {user_id: ana, window_start: "2026-03-01T09:50:00Z", window_end: "2026-03-01T09:50:00Z", clicks: 1, entry_page: /cart}
      - {send: clicks, value: {user_id: ana, page: /shoes, at: "2026-03-01T09:25:00Z"}}
      - {send: clicks, value: {user_id: ana, page: /help, at: "2026-03-01T08:45:00Z"}}
      - expect:
          sessions:
            - {user_id: ana, window_start: "2026-03-01T09:00:00Z", window_end: "2026-03-01T09:50:00Z", clicks: 3, entry_page: /home}
        dead_letters: 1
