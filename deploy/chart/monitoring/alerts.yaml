# Prometheus rules for the scrape job "lastevent". docs/alerts.md says what to do about each alert.
groups:
  - name: lastevent-loss
    rules:
      - alert: LasteventStreamStopped
        expr: max by (namespace, worker, collection) (lastevent_stream_stopped) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.worker }} has stopped on {{ $labels.collection }} and needs an operator"
          runbook: docs/alerts.md#lasteventstreamstopped

      # The second half catches a gap that a new process counted before its first scrape.
      - alert: LasteventGap
        expr: |
          sum by (namespace, worker, collection) (
            (increase(lastevent_gaps_total[15m]) > 0)
            or (lastevent_gaps_total > 0 unless lastevent_gaps_total offset 15m)
          )
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.worker }} has missed changes to {{ $labels.collection }}"
          runbook: docs/alerts.md#lasteventgap

      # A short oplog gives little headroom to a healthy stream too, so the stream must also be behind.
      - alert: LasteventOplogHeadroomLow
        expr: |
          min by (namespace, worker, collection) (
            (
              lastevent_oplog_headroom_seconds < 3600
              or lastevent_oplog_headroom_seconds
                < ignoring (worker, collection, stream) group_left lastevent_oplog_window_seconds / 2
            )
            and lastevent_oplog_headroom_seconds
              < ignoring (worker, collection, stream) group_left lastevent_oplog_window_seconds - 300
          )
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.worker }} loses changes to {{ $labels.collection }} in about {{ $value | humanizeDuration }}"
          runbook: docs/alerts.md#lasteventoplogheadroomlow

      - alert: LasteventOplogWindowShort
        expr: min by (namespace) (lastevent_oplog_window_seconds) < 6 * 3600
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The oplog holds only {{ $value | humanizeDuration }} of changes"
          runbook: docs/alerts.md#lasteventoplogwindowshort

  - name: lastevent-progress
    rules:
      - alert: LasteventNoWorkers
        expr: absent(lastevent_stream_owned)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No worker reports a stream
          runbook: docs/alerts.md#lasteventnoworkers

      # A worker that is gone exports nothing, so this remembers what was followed in the past day.
      - alert: LasteventCollectionUnfollowed
        expr: |
          max by (namespace, worker, collection) (max_over_time(lastevent_stream_owned[1d])) == 1
          unless max by (namespace, worker, collection) (lastevent_stream_owned) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No replica of {{ $labels.worker }} follows {{ $labels.collection }}"
          runbook: docs/alerts.md#lasteventcollectionunfollowed

      - alert: LasteventStreamStalled
        expr: max by (namespace, worker, collection) (lastevent_stream_stalled - lastevent_stream_stopped) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.worker }} keeps failing on {{ $labels.collection }}"
          runbook: docs/alerts.md#lasteventstreamstalled

      - alert: LasteventWorkerStalled
        expr: lastevent_worker_stalled == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.worker }} on {{ $labels.instance }} cannot keep its leases or consume its queue"
          runbook: docs/alerts.md#lasteventworkerstalled

      - alert: LasteventLagHigh
        expr: max by (namespace, worker, collection) (lastevent_lag_seconds) > 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.worker }} is {{ $value | humanizeDuration }} behind on {{ $labels.collection }}"
          runbook: docs/alerts.md#lasteventlaghigh

      - alert: LasteventProcessDown
        expr: up{job="lastevent"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes"
          runbook: docs/alerts.md#lasteventprocessdown

  - name: lastevent-events
    rules:
      - alert: LasteventEventsParked
        expr: max by (namespace, collection) (lastevent_parked_events) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} events of {{ $labels.collection }} have reached no queue"
          runbook: docs/alerts.md#lasteventeventsparked

      - alert: LasteventUnattributedChanges
        expr: |
          sum by (namespace, collection) (
            (increase(lastevent_unattributed_total[15m]) > 0)
            or (lastevent_unattributed_total > 0 unless lastevent_unattributed_total offset 15m)
          )
        labels: {severity: warning}
        annotations:
          summary: "Something has written to {{ $labels.collection }} without a stamp"
          runbook: docs/alerts.md#lasteventunattributedchanges

      - alert: LasteventCommandsFailing
        expr: |
          sum by (namespace, collection) (rate(lastevent_commands_total{outcome=~"defect|unavailable"}[5m]))
          / sum by (namespace, collection) (rate(lastevent_commands_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the commands on {{ $labels.collection }} fail"
          runbook: docs/alerts.md#lasteventcommandsfailing

      - alert: LasteventWriteConflictsHigh
        expr: |
          sum by (namespace, collection) (rate(lastevent_write_conflicts_total[5m]))
          / sum by (namespace, collection) (rate(lastevent_commands_total[5m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Commands on {{ $labels.collection }} keep colliding with other writers"
          runbook: docs/alerts.md#lasteventwriteconflictshigh

      - alert: LasteventMessagesDeadLettered
        expr: |
          sum by (namespace, queue) (
            (increase(lastevent_consumed_total{outcome="dead-lettered"}[15m]) > 0)
            or (lastevent_consumed_total{outcome="dead-lettered"} > 0 unless lastevent_consumed_total offset 15m)
          )
        labels: {severity: warning}
        annotations:
          summary: "The consumer of {{ $labels.queue }} has given up on messages"
          runbook: docs/alerts.md#lasteventmessagesdeadlettered

      - alert: LasteventHeadsFailing
        expr: |
          sum by (namespace, collection) (increase(lastevent_head_failures_total[2h])) > 0
          unless sum by (namespace, collection) (increase(lastevent_heads_total[2h])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Signed heads of {{ $labels.collection }} are not being delivered"
          runbook: docs/alerts.md#lasteventheadsfailing
