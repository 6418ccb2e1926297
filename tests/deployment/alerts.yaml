# For `promtool test rules`. Each alert has cases that must fire, and look-alikes that must not.
rule_files: [../../helm/files/alerts.yaml]

tests:
  - name: the application is down only once every instance is
    interval: 1m
    input_series:
      - {series: 'viewstream_tasks{job="viewstream", instance="a", state="running"}', values: 2x5 stale}
      - {series: 'viewstream_tasks{job="viewstream", instance="b", state="running"}', values: 2x20 stale}
      - {series: 'viewstream_tasks{job="other", instance="c", state="running"}', values: 2x40}
    alert_rule_test:
      - {alertname: ViewstreamDown, eval_time: 24m}
      - alertname: ViewstreamDown
        eval_time: 27m
        exp_alerts:
          - exp_labels: {job: viewstream, severity: critical}
            exp_annotations:
              summary: No instance of viewstream reports metrics.
              description: Views are neither updated nor served, or Prometheus cannot scrape them. Read the instances' logs.

  - name: an outage of Kafka is reported, and a restart of it is not
    interval: 1m
    input_series:
      - {series: 'viewstream_kafka_silence_seconds{job="viewstream", instance="cut-off"}', values: 1+60x10}
      - {series: 'viewstream_kafka_silence_seconds{job="viewstream", instance="brief"}', values: 1x6 1+60x2 1}
    alert_rule_test:
      - alertname: ViewstreamKafkaSilent
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: viewstream, instance: cut-off, severity: critical}
            exp_annotations:
              summary: cut-off gets no answer from Kafka.
              description: Its views are not being updated. Check the brokers, and the network between.

  - name: a stall is reported with its cause, and a short one is not
    interval: 1m
    input_series:
      - {series: 'viewstream_stalled{job="viewstream", instance="full", cause="disk"}', values: 0 1x5 0x5}
      - {series: 'viewstream_stalled{job="viewstream", instance="full", cause="kafka"}', values: 0x12}
      - {series: 'viewstream_stalled{job="viewstream", instance="denied", cause="commit"}', values: 0 1x5 0x5}
      - {series: 'viewstream_stalled{job="viewstream", instance="waiting", cause="registry"}', values: 0 1x5 0x5}
      - {series: 'viewstream_stalled{job="viewstream", instance="brief", cause="kafka"}', values: 0 0 1 1 0x8}
      - {series: 'viewstream_stalled{job="other", instance="full", cause="disk"}', values: 1x12}
    alert_rule_test:
      - {alertname: ViewstreamStalled, eval_time: 2m}
      - alertname: ViewstreamStalled
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: viewstream, instance: full, cause: disk, severity: critical}
            exp_annotations:
              summary: "full is stalled. Cause: disk."
              description: &status Views are not being updated. The `reason` in that instance's /v1/status says what is wrong.
          - exp_labels: {job: viewstream, instance: denied, cause: commit, severity: critical}
            exp_annotations: {summary: "denied is stalled. Cause: commit.", description: *status}
          - exp_labels: {job: viewstream, instance: waiting, cause: registry, severity: critical}
            exp_annotations: {summary: "waiting is stalled. Cause: registry.", description: *status}
      - {alertname: ViewstreamStalled, eval_time: 7m}

  - name: an outage of Kafka pages once for each instance
    interval: 1m
    input_series:
      - {series: 'viewstream_kafka_silence_seconds{job="viewstream", instance="cut-off"}', values: 1+60x10 1x5}
      - {series: 'viewstream_stalled{job="viewstream", instance="cut-off", cause="kafka"}', values: 0 1x8 0x6}
      - {series: 'viewstream_kafka_silence_seconds{job="viewstream", instance="committing"}', values: 1+60x10 1x5}
      - {series: 'viewstream_stalled{job="viewstream", instance="committing", cause="commit"}', values: 0 1x8 0x6}
      # Silent, though it reports no stall. The others' alerts do not hide it.
      - {series: 'viewstream_kafka_silence_seconds{job="viewstream", instance="unaware"}', values: 1+60x10 1x5}
      - {series: 'viewstream_stalled{job="viewstream", instance="unaware", cause="kafka"}', values: 0x15}
    alert_rule_test:
      - alertname: ViewstreamStalled
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: viewstream, instance: cut-off, cause: kafka, severity: critical}
            exp_annotations: {summary: "cut-off is stalled. Cause: kafka.", description: *status}
          - exp_labels: {job: viewstream, instance: committing, cause: commit, severity: critical}
            exp_annotations: {summary: "committing is stalled. Cause: commit.", description: *status}
      - alertname: ViewstreamKafkaSilent
        eval_time: 9m
        exp_alerts: &unaware
          - exp_labels: {job: viewstream, instance: unaware, severity: critical}
            exp_annotations:
              summary: unaware gets no answer from Kafka.
              description: Its views are not being updated. Check the brokers, and the network between.
      # Nor when the stall ends a little before the silence does.
      - {alertname: ViewstreamKafkaSilent, eval_time: 10m, exp_alerts: *unaware}

  - name: a crash loop is reported, and a restart is not
    interval: 1m
    input_series:
      - {series: 'up{job="viewstream", instance="looping"}', values: 0x5 1 0x5 1 0x5 1 0x5}
      - {series: 'up{job="viewstream", instance="restarted"}', values: 1x15 0x3 1x5}
    alert_rule_test:
      - alertname: ViewstreamInstanceDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: viewstream, instance: looping, severity: warning}
            exp_annotations:
              summary: looping is down, or keeps restarting.
              description: It may be unable to reach Kafka, or its topology may be refused. The end of its log says why.

  - name: lag is judged against the rate
    interval: 1m
    input_series:
      # Ten minutes behind, and its task moves on the way.
      - {series: 'viewstream_source_lag_records{job="viewstream", instance="a", source="slow", partition="0"}', values: 600x9 stale}
      - {series: 'viewstream_source_lag_records{job="viewstream", instance="b", source="slow", partition="0"}', values: _x10 600x20}
      - {series: 'viewstream_records_in_total{job="viewstream", instance="a", source="slow"}', values: 0+60x9 540x20}
      - {series: 'viewstream_records_in_total{job="viewstream", instance="b", source="slow"}', values: 0x9 60+60x20}
      - {series: 'viewstream_source_lag_records{job="viewstream", instance="a", source="stopped", partition="0"}', values: 3x30}
      - {series: 'viewstream_records_in_total{job="viewstream", instance="a", source="stopped"}', values: 7x30}
      # Many records, but only a second's worth.
      - {series: 'viewstream_source_lag_records{job="viewstream", instance="a", source="busy", partition="0"}', values: 100000x30}
      - {series: 'viewstream_records_in_total{job="viewstream", instance="a", source="busy"}', values: 0+6000000x30}
      - {series: 'viewstream_source_lag_records{job="viewstream", instance="a", source="quiet", partition="0"}', values: 0x30}
      - {series: 'viewstream_records_in_total{job="viewstream", instance="a", source="quiet"}', values: 7x30}
    alert_rule_test:
      - {alertname: ViewstreamLagging, eval_time: 14m}
      - alertname: ViewstreamLagging
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: viewstream, source: slow, severity: warning}
            exp_annotations:
              summary: viewstream is 600 records behind on slow.
              description: &lagging That is over five minutes of work at its present rate. Look for a busy partition, or add threads or instances.
          - exp_labels: {job: viewstream, source: stopped, severity: warning}
            exp_annotations: {summary: viewstream is 3 records behind on stopped., description: *lagging}

  - name: a slow round is reported once, and neither many shorter ones nor a cut-off instance's is
    interval: 1m
    input_series:
      - {series: 'viewstream_round_age_seconds{job="viewstream", namespace="slow", instance="a"}', values: 0+60x5 0x4}
      - {series: 'viewstream_kafka_silence_seconds{job="viewstream", namespace="slow", instance="a"}', values: 1x10}
      # It has restarted, and so has seen less of the round.
      - {series: 'viewstream_round_age_seconds{job="viewstream", namespace="slow", instance="b"}', values: 0x1 30+60x3 0x4}
      - {series: 'viewstream_round_age_seconds{job="viewstream", namespace="busy", instance="a"}', values: 50x10}
      - {series: 'viewstream_round_age_seconds{job="viewstream", namespace="split", instance="cut-off"}', values: 0+60x10}
      - {series: 'viewstream_kafka_silence_seconds{job="viewstream", namespace="split", instance="cut-off"}', values: 0+60x10}
      - {series: 'viewstream_round_age_seconds{job="viewstream", namespace="split", instance="well"}', values: 0x10}
      - {series: 'viewstream_round_age_seconds{job="other", instance="a"}', values: 0+60x10}
    alert_rule_test:
      - {alertname: ViewstreamRoundSlow, eval_time: 2m}
      - alertname: ViewstreamRoundSlow
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: viewstream, namespace: slow, severity: warning}
            exp_annotations:
              summary: A round of viewstream has been under way for 4m 0s.
              description: Views stand still, and input waits. The `round` in /v1/status names the tasks that it waits for.
      - {alertname: ViewstreamRoundSlow, eval_time: 6m}

  - name: time is stalled when it does not move, however old it is
    interval: 1m
    input_series:
      - {series: 'viewstream_records_in_total{job="viewstream", source="stalled"}', values: 0+60x30}
      - {series: 'viewstream_partition_holds_time_back{job="viewstream", source="stalled", partition="0"}', values: 0x30}
      - {series: 'viewstream_event_time_lag_seconds{job="viewstream", source="stalled", partition="0"}', values: 1x30}
      - {series: 'viewstream_partition_holds_time_back{job="viewstream", source="stalled", partition="1"}', values: 1x30}
      - {series: 'viewstream_event_time_lag_seconds{job="viewstream", source="stalled", partition="1"}', values: 0+60x30}
      - {series: 'viewstream_records_in_total{job="viewstream", source="unwritten"}', values: 0+60x30}
      - {series: 'viewstream_partition_holds_time_back{job="viewstream", source="unwritten", partition="2"}', values: 1x30}
      - {series: 'viewstream_records_in_total{job="viewstream", source="history"}', values: 0+60x30}
      - {series: 'viewstream_partition_holds_time_back{job="viewstream", source="history", partition="0"}', values: 1x30}
      - {series: 'viewstream_event_time_lag_seconds{job="viewstream", source="history", partition="0"}', values: 900000-3600x30}
      - {series: 'viewstream_records_in_total{job="viewstream", source="idle"}', values: 0+60x30}
      - {series: 'viewstream_partition_holds_time_back{job="viewstream", source="idle", partition="0"}', values: 0x30}
      - {series: 'viewstream_event_time_lag_seconds{job="viewstream", source="idle", partition="0"}', values: 0+60x30}
      - {series: 'viewstream_records_in_total{job="viewstream", source="quiet"}', values: 7x30}
      - {series: 'viewstream_partition_holds_time_back{job="viewstream", source="quiet", partition="0"}', values: 1x30}
      - {series: 'viewstream_event_time_lag_seconds{job="viewstream", source="quiet", partition="0"}', values: 0+60x30}
    alert_rule_test:
      - {alertname: ViewstreamTimeStalled, eval_time: 14m}
      - alertname: ViewstreamTimeStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: viewstream, source: stalled, partition: "1", severity: warning}
            exp_annotations:
              summary: Event time in stalled stands still at partition 1.
              description: &stalled Windows do not close, and state does not expire. Check that partition's producer, and the source's `time` and `idle_after`.
          - exp_labels: {job: viewstream, source: unwritten, partition: "2", severity: warning}
            exp_annotations: {summary: Event time in unwritten stands still at partition 2., description: *stalled}

  - name: one dead letter is reported for a while, and a restart is none
    interval: 1m
    input_series:
      - {series: 'viewstream_dead_letters_total{job="viewstream", name="orders"}', values: 0x9 1x30}
      - {series: 'viewstream_dead_letters_total{job="viewstream", name="restarted"}', values: 5x9 0x30}
    alert_rule_test:
      - {alertname: ViewstreamDeadLetters, eval_time: 9m}
      - alertname: ViewstreamDeadLetters
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: viewstream, name: orders, severity: warning}
            exp_annotations:
              summary: orders in viewstream has rejected records.
              description: Views are going without them. The headers in the application's dead-letters topic give the reasons.
      - {alertname: ViewstreamDeadLetters, eval_time: 26m}

  - name: a restore is stuck when it gets no nearer its end, however long it takes
    interval: 1m
    input_series:
      # Another task's progress does not hide it.
      - {series: 'viewstream_tasks{job="viewstream", instance="stuck", state="restoring"}', values: 2x60}
      - {series: 'viewstream_restore_remaining_records{job="viewstream", instance="stuck", task="0"}', values: 500x60}
      - {series: 'viewstream_restore_remaining_records{job="viewstream", instance="stuck", task="1"}', values: 9000-100x60}
      - {series: 'viewstream_tasks{job="viewstream", instance="unstarted", state="restoring"}', values: 1x60}
      - {series: 'viewstream_restore_remaining_records{job="viewstream", instance="unstarted", task="2"}', values: 0x60}
      - {series: 'viewstream_tasks{job="viewstream", instance="long", state="restoring"}', values: 1x60}
      - {series: 'viewstream_restore_remaining_records{job="viewstream", instance="long", task="3"}', values: 9000-100x60}
      - {series: 'viewstream_restore_remaining_records{job="viewstream", instance="long", task="4"}', values: 0x60}
      - {series: 'viewstream_tasks{job="viewstream", instance="standby", state="restoring"}', values: 0x60}
      - {series: 'viewstream_restore_remaining_records{job="viewstream", instance="standby", task="0"}', values: 20x60}
    alert_rule_test:
      - {alertname: ViewstreamRestoreStuck, eval_time: 9m}
      - alertname: ViewstreamRestoreStuck
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: viewstream, instance: stuck, state: restoring, severity: critical}
            exp_annotations:
              summary: A restore on stuck makes no progress.
              description: &stuck Input waits, and reads of the task's rows get 503. Check the instance's log, its disk, and the brokers.
          - exp_labels: {job: viewstream, instance: unstarted, state: restoring, severity: critical}
            exp_annotations: {summary: A restore on unstarted makes no progress., description: *stuck}

  - name: recoveries matter when they go on
    interval: 1m
    input_series:
      - {series: 'viewstream_recoveries_total{job="viewstream", instance="failing"}', values: 0+1x30}
      - {series: 'viewstream_recoveries_total{job="viewstream", instance="once"}', values: 0x17 4x12}
    alert_rule_test:
      - alertname: ViewstreamRecovering
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: viewstream, instance: failing, severity: warning}
            exp_annotations:
              summary: failing keeps going back to its last commit.
              description: Kafka or the network is failing, and views may be stale though the lag looks steady. The log has the cause.

  - name: a sink that lags or fails is reported, and one that is briefly interrupted is not
    interval: 1m
    input_series:
      - {series: 'viewstream_sink_lag_seconds{job="viewstream", view="slow"}', values: 0+60x10}
      - {series: 'viewstream_sink_lag_seconds{job="viewstream", view="brief"}', values: 0x5 60 130 0x5}
      - {series: 'viewstream_sink_failing{job="viewstream", view="brief"}', values: 0x5 1 1 0x5}
      - {series: 'viewstream_sink_failing{job="viewstream", view="refused"}', values: 1x10}
    alert_rule_test:
      - alertname: ViewstreamSinkBehind
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: viewstream, view: slow, severity: warning}
            exp_annotations:
              summary: The sink of slow in viewstream is behind, or cannot write.
              description: Its table has an old state, and the view goes on. /v1/status has the reason. Check PostgreSQL.
          - exp_labels: {job: viewstream, view: refused, severity: warning}
            exp_annotations:
              summary: The sink of refused in viewstream is behind, or cannot write.
              description: Its table has an old state, and the view goes on. /v1/status has the reason. Check PostgreSQL.
