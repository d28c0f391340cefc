# For `promtool test rules`. A check without exp_alerts expects silence.
rule_files: [../../deploy/chart/monitoring/alerts.yaml]

tests:
  # Only the stream that stopped.
  - interval: 1m
    input_series:
      - {series: 'lastevent_stream_stopped{worker="audit", collection="customers"}', values: 0x4 1x10}
      - {series: 'lastevent_stream_stopped{worker="publish", collection="customers"}', values: 0x15}
    alert_rule_test:
      - {alertname: LasteventStreamStopped, eval_time: 5m}
      - alertname: LasteventStreamStopped
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, worker: audit, collection: customers}
            exp_annotations:
              summary: audit has stopped on customers and needs an operator
              runbook: docs/alerts.md#lasteventstreamstopped

  # A gap in a running process; it clears after 15 minutes.
  - interval: 1m
    input_series:
      - {series: 'lastevent_gaps_total{worker="audit", collection="customers"}', values: 0x19 1x30}
      - {series: 'lastevent_gaps_total{worker="publish", collection="customers"}', values: 0x50}
    alert_rule_test:
      - {alertname: LasteventGap, eval_time: 19m}
      - {alertname: LasteventGap, eval_time: 40m}
      - alertname: LasteventGap
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: critical, worker: audit, collection: customers}
            exp_annotations:
              summary: audit has missed changes to customers
              runbook: docs/alerts.md#lasteventgap

  # A gap counted before the first scrape.
  - interval: 1m
    input_series:
      - {series: 'lastevent_gaps_total{worker="audit", collection="customers"}', values: _x20 1x30}
    alert_rule_test:
      - {alertname: LasteventGap, eval_time: 40m}
      - alertname: LasteventGap
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: critical, worker: audit, collection: customers}
            exp_annotations:
              summary: audit has missed changes to customers
              runbook: docs/alerts.md#lasteventgap

  # A stream that stands still, beside a healthy one on a short oplog.
  - interval: 1m
    input_series:
      - {series: 'lastevent_oplog_headroom_seconds{worker="audit", collection="customers", pod="a"}', values: 4200-60x30}
      - {series: 'lastevent_oplog_window_seconds{pod="a"}', values: 4200x30}
      - {series: 'lastevent_oplog_headroom_seconds{worker="publish", collection="customers", pod="b"}', values: 60+60x30}
      - {series: 'lastevent_oplog_window_seconds{pod="b"}', values: 61+60x30}
    alert_rule_test:
      - {alertname: LasteventOplogHeadroomLow, eval_time: 10m}
      - alertname: LasteventOplogHeadroomLow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, worker: audit, collection: customers}
            exp_annotations:
              summary: audit loses changes to customers in about 50m 0s
              runbook: docs/alerts.md#lasteventoplogheadroomlow

  # Half of a long oplog is used up.
  - interval: 1m
    input_series:
      - {series: 'lastevent_oplog_headroom_seconds{worker="audit", collection="customers"}', values: 43800-60x30}
      - {series: 'lastevent_oplog_window_seconds', values: 86400x30}
    alert_rule_test:
      - {alertname: LasteventOplogHeadroomLow, eval_time: 10m}
      - alertname: LasteventOplogHeadroomLow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, worker: audit, collection: customers}
            exp_annotations:
              summary: audit loses changes to customers in about 11h 50m 0s
              runbook: docs/alerts.md#lasteventoplogheadroomlow

  # An oplog of two hours, but neither a long one nor a dip during a bulk load.
  - interval: 1m
    input_series:
      - {series: 'lastevent_oplog_window_seconds{namespace="short"}', values: 7200x130}
      - {series: 'lastevent_oplog_window_seconds{namespace="long"}', values: 172800x130}
      - {series: 'lastevent_oplog_window_seconds{namespace="dip"}', values: 7200x40 172800x90}
    alert_rule_test:
      - {alertname: LasteventOplogWindowShort, eval_time: 50m}
      - alertname: LasteventOplogWindowShort
        eval_time: 125m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: short}
            exp_annotations:
              summary: The oplog holds only 2h 0m 0s of changes
              runbook: docs/alerts.md#lasteventoplogwindowshort

  # The last worker goes.
  - interval: 1m
    input_series:
      - {series: 'lastevent_stream_owned{worker="audit", collection="customers"}', values: 1x14 stale}
    alert_rule_test:
      - {alertname: LasteventNoWorkers, eval_time: 14m}
      - {alertname: LasteventNoWorkers, eval_time: 24m}
      - alertname: LasteventNoWorkers
        eval_time: 26m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No worker reports a stream
              runbook: docs/alerts.md#lasteventnoworkers

  # The audit worker goes, while the publisher only changes replica.
  - interval: 1m
    input_series:
      - {series: 'lastevent_stream_owned{worker="audit", collection="customers"}', values: 1x4 stale}
      - {series: 'lastevent_stream_owned{worker="publish", collection="customers", pod="a"}', values: 1x4 0x20}
      - {series: 'lastevent_stream_owned{worker="publish", collection="customers", pod="b"}', values: _x6 1x20}
    alert_rule_test:
      - {alertname: LasteventCollectionUnfollowed, eval_time: 9m}
      - alertname: LasteventCollectionUnfollowed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, worker: audit, collection: customers}
            exp_annotations:
              summary: No replica of audit follows customers
              runbook: docs/alerts.md#lasteventcollectionunfollowed

  # A stopped stream has an alert of its own.
  - interval: 1m
    input_series:
      - {series: 'lastevent_stream_stalled{worker="audit", collection="customers"}', values: 1x10}
      - {series: 'lastevent_stream_stopped{worker="audit", collection="customers"}', values: 0x10}
      - {series: 'lastevent_stream_stalled{worker="publish", collection="customers"}', values: 1x10}
      - {series: 'lastevent_stream_stopped{worker="publish", collection="customers"}', values: 1x10}
    alert_rule_test:
      - {alertname: LasteventStreamStalled, eval_time: 4m}
      - alertname: LasteventStreamStalled
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, worker: audit, collection: customers}
            exp_annotations:
              summary: audit keeps failing on customers
              runbook: docs/alerts.md#lasteventstreamstalled

  # A failover passes; an outage does not.
  - interval: 1m
    input_series:
      - {series: 'lastevent_worker_stalled{worker="audit", instance="a"}', values: 1 1 0x5 1x10}
    alert_rule_test:
      - {alertname: LasteventWorkerStalled, eval_time: 6m}
      - alertname: LasteventWorkerStalled
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: warning, worker: audit, instance: a}
            exp_annotations:
              summary: audit on a cannot keep its leases or consume its queue
              runbook: docs/alerts.md#lasteventworkerstalled

  # Lasting lag, but not a burst.
  - interval: 1m
    input_series:
      - {series: 'lastevent_lag_seconds{worker="audit", collection="customers"}', values: 120x15}
      - {series: 'lastevent_lag_seconds{worker="publish", collection="customers"}', values: 300x5 1x10}
    alert_rule_test:
      - {alertname: LasteventLagHigh, eval_time: 9m}
      - alertname: LasteventLagHigh
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, worker: audit, collection: customers}
            exp_annotations:
              summary: audit is 2m 0s behind on customers
              runbook: docs/alerts.md#lasteventlaghigh

  # Only lastevent's processes.
  - interval: 1m
    input_series:
      - {series: 'up{job="lastevent", instance="a"}', values: 0x10}
      - {series: 'up{job="lastevent", instance="b"}', values: 1x10}
      - {series: 'up{job="other", instance="c"}', values: 0x10}
    alert_rule_test:
      - {alertname: LasteventProcessDown, eval_time: 4m}
      - alertname: LasteventProcessDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: lastevent, instance: a}
            exp_annotations:
              summary: a does not answer scrapes
              runbook: docs/alerts.md#lasteventprocessdown

  # Replicas report the same events, which are counted once.
  - interval: 1m
    input_series:
      - {series: 'lastevent_parked_events{collection="customers", pod="a"}', values: 3x19 0x5}
      - {series: 'lastevent_parked_events{collection="customers", pod="b"}', values: 3x19 0x5}
    alert_rule_test:
      - {alertname: LasteventEventsParked, eval_time: 14m}
      - {alertname: LasteventEventsParked, eval_time: 21m}
      - alertname: LasteventEventsParked
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, collection: customers}
            exp_annotations:
              summary: 3 events of customers have reached no queue
              runbook: docs/alerts.md#lasteventeventsparked

  # Both workers see the change, and it is one alert.
  - interval: 1m
    input_series:
      - {series: 'lastevent_unattributed_total{worker="audit", collection="customers"}', values: 0x19 1x30}
      - {series: 'lastevent_unattributed_total{worker="publish", collection="customers"}', values: 0x19 1x30}
    alert_rule_test:
      - {alertname: LasteventUnattributedChanges, eval_time: 19m}
      - {alertname: LasteventUnattributedChanges, eval_time: 40m}
      - alertname: LasteventUnattributedChanges
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, collection: customers}
            exp_annotations:
              summary: Something has written to customers without a stamp
              runbook: docs/alerts.md#lasteventunattributedchanges

  # A refusal is an answer, not a failure.
  - interval: 1m
    input_series:
      - {series: 'lastevent_commands_total{collection="customers", outcome="applied"}', values: 0+180x15}
      - {series: 'lastevent_commands_total{collection="customers", outcome="unavailable"}', values: 0+60x15}
      - {series: 'lastevent_commands_total{collection="orders", outcome="refused"}', values: 0+60x15}
    alert_rule_test:
      - {alertname: LasteventCommandsFailing, eval_time: 4m}
      - alertname: LasteventCommandsFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, collection: customers}
            exp_annotations:
              summary: 25% of the commands on customers fail
              runbook: docs/alerts.md#lasteventcommandsfailing

  # Many conflicts for each command, but not a few.
  - interval: 1m
    input_series:
      - {series: 'lastevent_commands_total{collection="customers", outcome="applied"}', values: 0+60x20}
      - {series: 'lastevent_write_conflicts_total{collection="customers"}', values: 0+30x20}
      - {series: 'lastevent_commands_total{collection="orders", outcome="applied"}', values: 0+600x20}
      - {series: 'lastevent_write_conflicts_total{collection="orders"}', values: 0+30x20}
    alert_rule_test:
      - {alertname: LasteventWriteConflictsHigh, eval_time: 14m}
      - alertname: LasteventWriteConflictsHigh
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, collection: customers}
            exp_annotations:
              summary: Commands on customers keep colliding with other writers
              runbook: docs/alerts.md#lasteventwriteconflictshigh

  # The first dead letter, but not a retry.
  - interval: 1m
    input_series:
      - {series: 'lastevent_consumed_total{queue="a", outcome="dead-lettered"}', values: _x20 1x30}
      - {series: 'lastevent_consumed_total{queue="b", outcome="retried"}', values: 0+1x50}
    alert_rule_test:
      - {alertname: LasteventMessagesDeadLettered, eval_time: 40m}
      - alertname: LasteventMessagesDeadLettered
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, queue: a}
            exp_annotations:
              summary: The consumer of a has given up on messages
              runbook: docs/alerts.md#lasteventmessagesdeadlettered

  # A later head makes up for a failed one.
  - interval: 1m
    input_series:
      - {series: 'lastevent_head_failures_total{collection="customers"}', values: 0+1x30}
      - {series: 'lastevent_head_failures_total{collection="orders"}', values: 0 1x30}
      - {series: 'lastevent_heads_total{collection="orders"}', values: 0+1x30}
    alert_rule_test:
      - {alertname: LasteventHeadsFailing, eval_time: 10m}
      - alertname: LasteventHeadsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, collection: customers}
            exp_annotations:
              summary: Signed heads of customers are not being delivered
              runbook: docs/alerts.md#lasteventheadsfailing
