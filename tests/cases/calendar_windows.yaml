application: calendar-windows
sources:
  sales: {time: at, columns: {at: timestamp}}
  island: {time: at, columns: {at: timestamp}}
views:
  hours:
    sql: SELECT date_trunc('hour', at, 'Australia/Lord_Howe') AS hour, count(*) AS n FROM island GROUP BY 1
    grace: 0s
  days:
    sql: |
      SELECT window_start, window_end, count(*) AS n FROM TUMBLE(sales, at, INTERVAL '1 day', 'Europe/Oslo') GROUP BY ALL
    grace: 10m
    emit: final
  truncated:
    sql: SELECT date_trunc('day', at, 'Europe/Oslo') AS day, count(*) AS n FROM sales GROUP BY 1
    grace: 10m
    emit: final
  days_of_weeks:
    sql: SELECT date_trunc('week', at) AS week, date_trunc('day', at) AS day, count(*) AS n FROM island GROUP BY 1, 2
    grace: 0s
    emit: final
  weeks: SELECT window_start, count(*) AS n FROM TUMBLE(sales, at, INTERVAL '1 week', 'Europe/Oslo') GROUP BY ALL
  months: SELECT window_start, window_end, count(*) AS n FROM TUMBLE(sales, at, INTERVAL '1 month') GROUP BY ALL
  shifts: |
    SELECT window_start, window_end, count(*) AS n
    FROM TUMBLE(sales, at, INTERVAL '1 day', INTERVAL '6 hours', 'Europe/Oslo') GROUP BY ALL
  so_far: |
    SELECT window_end, count(*) AS n
    FROM CUMULATE(sales, at, INTERVAL '12 hours', INTERVAL '1 day', 'Europe/Oslo') GROUP BY window_start, window_end
tests:
  - name: the day on which the clocks go forward has 23 hours, and closes after them
    steps:
      - {send: sales, value: {at: "2026-03-28T23:00:00Z"}}
      - {send: sales, value: {at: "2026-03-29T22:09:59Z"}}
      - {send: sales, value: {at: "2026-03-29T21:59:59Z"}}
      - {expect: {days: [], truncated: []}}
      - {restart: true}
      - {send: sales, value: {at: "2026-03-29T22:10:00Z"}}
      - expect:
          days: [{window_start: "2026-03-28T23:00:00Z", window_end: "2026-03-29T22:00:00Z", n: 2}]
          truncated: [{day: "2026-03-28T23:00:00Z", n: 2}]
          weeks: [{window_start: "2026-03-22T23:00:00Z", n: 2}, {window_start: "2026-03-29T22:00:00Z", n: 2}]
          months: [{window_start: "2026-03-01T00:00:00Z", window_end: "2026-04-01T00:00:00Z", n: 4}]
          shifts:
            - {window_start: "2026-03-28T05:00:00Z", window_end: "2026-03-29T04:00:00Z", n: 1}
            - {window_start: "2026-03-29T04:00:00Z", window_end: "2026-03-30T04:00:00Z", n: 3}
        dead_letters: 0
      - {send: sales, value: {at: "2026-03-29T12:00:00Z"}}
      - {expect: {truncated: [{day: "2026-03-28T23:00:00Z", n: 2}]}, dead_letters: 2}
  - name: the day on which they go back has 25
    steps:
      - {send: sales, value: {at: "2025-10-25T22:00:00Z"}}
      - {send: sales, value: {at: "2025-10-26T22:30:00Z"}}
      - expect:
          days: []
          so_far: [{window_end: "2025-10-26T11:00:00Z", n: 1}, {window_end: "2025-10-26T23:00:00Z", n: 2}]
      - {send: sales, value: {at: "2025-10-26T23:10:00Z"}}
      - expect:
          days: [{window_start: "2025-10-25T22:00:00Z", window_end: "2025-10-26T23:00:00Z", n: 2}]
          truncated: [{day: "2025-10-25T22:00:00Z", n: 2}]
  - name: an hour in which the clocks go back by half an hour loses no row
    steps:
      - {send: island, value: {at: "2025-04-05T14:15:00Z"}}
      - {send: island, value: {at: "2025-04-05T14:45:00Z"}}
      - {send: island, value: {at: "2025-04-05T14:46:00Z"}}
      - {expect: {hours: [{hour: "2025-04-05T14:00:00Z", n: 3}]}, dead_letters: 0}
  - name: the finest of several units is the window
    steps:
      - {send: island, value: {at: "2026-03-02T10:00:00Z"}}
      - {send: island, value: {at: "2026-03-03T10:00:00Z"}}
      - {expect: {days_of_weeks: [{week: "2026-03-02T00:00:00Z", day: "2026-03-02T00:00:00Z", n: 1}]}}
