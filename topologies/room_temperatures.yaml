# "What was room 213's average temperature in the last hour?" A reading leaves the first view an hour
# after it was taken, whether or not another comes. The second view keeps a month of whole hours.
#   viewstream replay topologies/room_temperatures.yaml readings=topologies/data/readings.jsonl
application: rooms
sources:
  readings:
    columns: {room: int, celsius: double, at: timestamp}
    time: at
    advance_when_idle: true
views:
  last_hour: |
    SELECT room, avg(celsius) AS mean, max(celsius) AS warmest
    FROM readings WHERE at > now() - INTERVAL '1 hour' GROUP BY room
  hourly:
    sql: |
      SELECT room, window_start, avg(celsius) AS mean
      FROM TUMBLE(readings, at, INTERVAL '1 hour') GROUP BY room, window_start
    grace: 5m
    emit: final
    retention: 30d
tests:
  - name: readings leave as the clock moves, across a restart too
    steps:
      - {send: readings, value: {room: 213, celsius: 24, at: "2026-03-01T09:10:00Z"}}
      - {send: readings, value: {room: 213, celsius: 20, at: "2026-03-01T09:40:00Z"}}
      - expect:
          last_hour: [{room: 213, mean: 22, warmest: 24}]
          hourly: []
      - {restart: true}
      - {advance: 30m}
      - expect:
          last_hour: [{room: 213, mean: 20, warmest: 20}]
          hourly: [{room: 213, window_start: "2026-03-01T09:00:00Z", mean: 22}]
      - {advance: 30m}
      - {expect: {last_hour: []}}
