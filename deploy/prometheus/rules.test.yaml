rule_files: [rules.yaml]
evaluation_interval: 1m

tests:
  - name: each alert that Siding exports fires under its own name, once, and ends with its series
    interval: 1m
    input_series:
      - series: 'siding_alert{alertname="PartitionStuck",severity="page",group="billing",topic="repayments",partition="7",job="siding",instance="a"}'
        values: 1 1 stale
      - series: 'siding_alert{alertname="DeadLetterUnavailable",severity="page",group="billing",topic="billing.dlq",job="siding",instance="a"}'
        values: 1 1 stale
      - series: 'siding_alert{alertname="SinkUnavailable",severity="page",group="billing",job="siding",instance="a"}'
        values: 1 1 stale
      - series: 'siding_alert{alertname="DeadLetterRateElevated",severity="page",topic="events.dlq",reason="ValidationError",job="siding",instance="a"}'
        values: 1 1 stale
      - series: 'siding_alert{alertname="DeadLetterShareHigh",severity="page",topic="events.dlq",source="events",job="siding",instance="a"}'
        values: 1 1 stale
      - series: 'siding_alert{alertname="VolumeDropped",severity="page",topic="bronze",job="siding",instance="a"}'
        values: 1 1 stale
      - series: 'siding_alert{alertname="DeadLettersUnresolved",severity="ticket",topic="events.dlq",cause="c1",job="siding",instance="a"}'
        values: 1 1 stale
      - series: 'siding_alert{alertname="DeadLettersExpiring",severity="ticket",topic="events.dlq",job="siding",instance="a"}'
        values: 1 1 stale
      - series: 'siding_alert{alertname="RecordsLost",severity="page",topic="events.dlq",job="siding",instance="a"}'
        values: 1 1 stale
      - series: 'siding_alert{alertname="MonitorBlind",severity="page",job="siding",instance="a"}'
        values: 1 1 stale
      - series: 'siding_alert{alertname="PartitionStuck",severity="page",group="billing",topic="repayments",partition="7",job="siding",instance="b"}'
        values: 1 1 stale
    alert_rule_test:
      - alertname: PartitionStuck
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: page, group: billing, topic: repayments, partition: "7"}
            exp_annotations:
              summary: "billing makes no progress on repayments:7"
              command: siding stuck billing
      - alertname: DeadLetterUnavailable
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: page, group: billing, topic: billing.dlq}
            exp_annotations:
              summary: "Dead letters cannot be written for billing"
              command: siding audit billing.dlq
      - alertname: SinkUnavailable
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: page, group: billing}
            exp_annotations:
              summary: "Every call that billing makes to its sink fails"
              command: siding stuck billing
      - alertname: DeadLetterRateElevated
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: page, topic: events.dlq, reason: ValidationError}
            exp_annotations:
              summary: "Far more ValidationError letters than a day before are reaching events.dlq"
              command: siding summarize events.dlq
      - alertname: DeadLetterShareHigh
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: page, topic: events.dlq, source: events}
            exp_annotations:
              summary: "A large share of events is being dead-lettered to events.dlq"
              command: siding summarize events.dlq
      - alertname: VolumeDropped
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: page, topic: bronze}
            exp_annotations:
              summary: "The volume of bronze is far below that of a day before"
              command: siding summarize
      - alertname: DeadLettersUnresolved
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: ticket, topic: events.dlq, cause: c1}
            exp_annotations:
              summary: "events.dlq has letters that nobody has dealt with"
              command: siding show events.dlq --cause c1 --limit 1
      - alertname: DeadLettersExpiring
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: ticket, topic: events.dlq}
            exp_annotations:
              summary: "Kafka will soon delete unresolved records of events.dlq"
              command: siding audit
      - alertname: RecordsLost
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: page, topic: events.dlq}
            exp_annotations:
              summary: "Kafka deleted something of events.dlq that was still needed"
              command: siding audit
      - alertname: MonitorBlind
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations:
              summary: "Siding cannot see the cluster, or part of it"
              command: siding stuck
      - {alertname: PartitionStuck, eval_time: 3m, exp_alerts: []}

  - name: a job that goes pages, and one that only replaces a process does not
    interval: 1m
    input_series:
      - series: 'siding_evaluated_timestamp_seconds{job="watch",instance="a"}'
        values: 0+60x4 stale
      - series: 'siding_evaluated_timestamp_seconds{job="billing",instance="old"}'
        values: 0+60x4 stale
      - series: 'siding_evaluated_timestamp_seconds{job="billing",instance="new"}'
        values: _x6 360+60x20
    alert_rule_test:
      - {alertname: SidingGone, eval_time: 6m, exp_alerts: []}
      - alertname: SidingGone
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: page, job: watch}
            exp_annotations:
              summary: Siding is gone from job watch, so none of its alerts can fire
      - {alertname: SidingNotEvaluating, eval_time: 20m, exp_alerts: []}

  - name: a Siding that was never scraped pages
    interval: 1m
    alert_rule_test:
      - alertname: SidingGone
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations:
              summary: Siding is gone, so none of its alerts can fire

  - name: a Siding that hangs or cannot deliver pages, and a few failed requests do not
    interval: 1m
    input_series:
      - series: 'siding_evaluated_timestamp_seconds{instance="a"}'
        values: 60x20
      - series: 'siding_notification_failures_total{instance="a",receiver="down"}'
        values: 0+2x20
      - series: 'siding_notification_failures_total{instance="a",receiver="blip"}'
        values: 0x7 3x12
    alert_rule_test:
      - alertname: SidingNotEvaluating
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: page, instance: a}
            exp_annotations:
              summary: Siding at a runs, but has stopped evaluating its alerts
      - alertname: SidingCannotNotify
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: page, instance: a, receiver: down}
            exp_annotations:
              summary: Siding at a cannot deliver alerts to receiver down
