# Prometheus alert rules for `siding run` and `siding watch`. Test them with: promtool test rules rules.test.yaml
#
# Siding evaluates its ten alerts itself and exports each that fires as siding_alert. The first group turns those into
# Prometheus alerts: leave it out if `alerts.notify` already names your Alertmanager. The second group watches Siding.
groups:
  - name: siding-alerts
    rules:
      - alert: PartitionStuck
        expr: max without (instance, job, pod) (siding_alert{alertname="PartitionStuck"}) == 1
        annotations:
          summary: "{{ $labels.group }} makes no progress on {{ $labels.topic }}:{{ $labels.partition }}"
          command: "siding stuck {{ $labels.group }}"
      - alert: DeadLetterUnavailable
        expr: max without (instance, job, pod) (siding_alert{alertname="DeadLetterUnavailable"}) == 1
        annotations:
          summary: "Dead letters cannot be written for {{ or $labels.group $labels.topic }}"
          command: "siding audit {{ $labels.topic }}"
      - alert: SinkUnavailable
        expr: max without (instance, job, pod) (siding_alert{alertname="SinkUnavailable"}) == 1
        annotations:
          summary: "Every call that {{ $labels.group }} makes to its sink fails"
          command: "siding stuck {{ $labels.group }}"
      - alert: DeadLetterRateElevated
        expr: max without (instance, job, pod) (siding_alert{alertname="DeadLetterRateElevated"}) == 1
        annotations:
          summary: "Far more {{ $labels.reason }} letters than a day before are reaching {{ $labels.topic }}"
          command: "siding summarize {{ $labels.topic }}"
      - alert: DeadLetterShareHigh
        expr: max without (instance, job, pod) (siding_alert{alertname="DeadLetterShareHigh"}) == 1
        annotations:
          summary: "A large share of {{ $labels.source }} is being dead-lettered to {{ $labels.topic }}"
          command: "siding summarize {{ $labels.topic }}"
      - alert: VolumeDropped
        expr: max without (instance, job, pod) (siding_alert{alertname="VolumeDropped"}) == 1
        annotations:
          summary: "The volume of {{ or $labels.group $labels.topic }} is far below that of a day before"
          command: "siding summarize"
      - alert: DeadLettersUnresolved
        expr: max without (instance, job, pod) (siding_alert{alertname="DeadLettersUnresolved"}) == 1
        annotations:
          summary: "{{ $labels.topic }} has letters that nobody has dealt with"
          command: "siding show {{ $labels.topic }} --cause {{ $labels.cause }} --limit 1"
      - alert: DeadLettersExpiring
        expr: max without (instance, job, pod) (siding_alert{alertname="DeadLettersExpiring"}) == 1
        annotations:
          summary: "Kafka will soon delete unresolved records of {{ $labels.topic }}"
          command: "siding audit"
      - alert: RecordsLost
        expr: max without (instance, job, pod) (siding_alert{alertname="RecordsLost"}) == 1
        annotations:
          summary: "Kafka deleted something of {{ $labels.topic }} that was still needed"
          command: "siding audit"
      - alert: MonitorBlind
        expr: max without (instance, job, pod) (siding_alert{alertname="MonitorBlind"}) == 1
        annotations:
          summary: "Siding cannot see {{ or $labels.group $labels.topic `the cluster, or part of it` }}"
          command: "siding stuck"

  - name: siding-itself
    rules:
      # A job whose every process has gone keeps this firing for a day. With no Siding at all, it never stops.
      - alert: SidingGone
        expr: |
          group by (job) (present_over_time(siding_evaluated_timestamp_seconds[1d]))
            unless group by (job) (siding_evaluated_timestamp_seconds)
          or absent_over_time(siding_evaluated_timestamp_seconds[1d])
        for: 2m
        labels:
          severity: page
        annotations:
          summary: "Siding is gone{{ with $labels.job }} from job {{ . }}{{ end }}, so none of its alerts can fire"
      - alert: SidingNotEvaluating
        expr: time() - siding_evaluated_timestamp_seconds > 300
        for: 2m
        labels:
          severity: page
        annotations:
          summary: "Siding at {{ $labels.instance }} runs, but has stopped evaluating its alerts"
      - alert: SidingCannotNotify
        expr: increase(siding_notification_failures_total[2m]) > 0
        for: 5m
        labels:
          severity: page
        annotations:
          summary: "Siding at {{ $labels.instance }} cannot deliver alerts to receiver {{ $labels.receiver }}"
