# Prometheus can load this file as it is, for a scrape job named viewstream. The chart narrows that
# selector to its own release.
groups:
  - name: viewstream
    rules:
      - alert: ViewstreamDown
        expr: absent(viewstream_tasks{job="viewstream"})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No instance of {{ $labels.job }} reports metrics.
          description: Views are neither updated nor served, or Prometheus cannot scrape them. Read the instances' logs.

      # A pod that keeps failing may be up for a scrape now and then.
      - alert: ViewstreamInstanceDown
        expr: avg_over_time(up{job="viewstream"}[5m]) < 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is down, or keeps restarting."
          description: It may be unable to reach Kafka, or its topology may be refused. The end of its log says why.

      - alert: ViewstreamStalled
        expr: viewstream_stalled{job="viewstream"} == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} is stalled. Cause: {{ $labels.cause }}."
          description: Views are not being updated. The `reason` in that instance's /v1/status says what is wrong.

      # It gives way to ViewstreamStalled, pending or firing, so that one outage pages once. It looks at that
      # alert and not at its gauge, so that it still fires where that alert is left out.
      - alert: ViewstreamKafkaSilent
        expr: |
          viewstream_kafka_silence_seconds{job="viewstream"} > 60
            unless on (namespace, job, instance)
          ALERTS{job="viewstream", alertname="ViewstreamStalled"}
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} gets no answer from Kafka."
          description: Its views are not being updated. Check the brokers, and the network between.

      # In time and not in records, so that it suits any rate, and a source that has stopped moving too.
      - alert: ViewstreamLagging
        expr: |
          sum by (namespace, job, source) (viewstream_source_lag_records{job="viewstream"})
            > 300 * sum by (namespace, job, source) (rate(viewstream_records_in_total{job="viewstream"}[5m]))
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} is {{ $value | humanize }} records behind on {{ $labels.source }}."
          description: That is over five minutes of work at its present rate. Look for a busy partition, or add threads or instances.

      # Every instance reports the same round, so they give one alert. One that is cut off from Kafka
      # cannot see its round end, and other alerts report that.
      - alert: ViewstreamRoundSlow
        expr: |
          max by (namespace, job) (
            viewstream_round_age_seconds{job="viewstream"}
              unless on (namespace, job, instance)
            viewstream_kafka_silence_seconds{job="viewstream"} > 30
          ) > 60
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: A round of {{ $labels.job }} has been under way for {{ $value | humanizeDuration }}.
          description: Views stand still, and input waits. The `round` in /v1/status names the tasks that it waits for.

      # Records come, but time does not move: the lag grows by a second each second, or is missing since
      # the partition has had no record. A large lag is no sign, as old records are read with one.
      - alert: ViewstreamTimeStalled
        expr: |
          max by (namespace, job, source, partition) (viewstream_partition_holds_time_back{job="viewstream"}) == 1
            and on (namespace, job, source)
          rate(viewstream_records_in_total{job="viewstream"}[5m]) > 0
            unless on (namespace, job, source, partition)
          deriv(viewstream_event_time_lag_seconds{job="viewstream"}[5m]) < 0.95
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Event time in {{ $labels.source }} stands still at partition {{ $labels.partition }}.
          description: Windows do not close, and state does not expire. Check that partition's producer, and the source's `time` and `idle_after`.

      - alert: ViewstreamDeadLetters
        expr: sum by (namespace, job, name) (increase(viewstream_dead_letters_total{job="viewstream"}[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.name }} in {{ $labels.job }} has rejected records."
          description: Views are going without them. The headers in the application's dead-letters topic give the reasons.

      - alert: ViewstreamSinkBehind
        expr: |
          max by (namespace, job, view) (viewstream_sink_lag_seconds{job="viewstream"}) > 120
            or max by (namespace, job, view) (viewstream_sink_failing{job="viewstream"}) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The sink of {{ $labels.view }} in {{ $labels.job }} is behind, or cannot write.
          description: Its table has an old state, and the view goes on. /v1/status has the reason. Check PostgreSQL.

      # A long restore is no fault. This is one that gets no nearer its end, or has nothing to replay and
      # still does not run. restored_records_total would not show it, since standbys count there too.
      - alert: ViewstreamRestoreStuck
        expr: |
          viewstream_tasks{job="viewstream", state="restoring"} > 0
            unless on (namespace, job, instance) (
              viewstream_restore_remaining_records{job="viewstream"} > 0
                unless on (namespace, job, instance) (
                  viewstream_restore_remaining_records{job="viewstream"} > 0
                    and delta(viewstream_restore_remaining_records{job="viewstream"}[5m]) >= 0
                )
            )
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: A restore on {{ $labels.instance }} makes no progress.
          description: Input waits, and reads of the task's rows get 503. Check the instance's log, its disk, and the brokers.

      - alert: ViewstreamRecovering
        expr: increase(viewstream_recoveries_total{job="viewstream"}[5m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} keeps going back to its last commit."
          description: Kafka or the network is failing, and views may be stale though the lag looks steady. The log has the cause.
