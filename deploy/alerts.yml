# Example Prometheus rules. docs/operations.md describes the metrics.
# All instances on one NATS report the same state, so those rules take the maximum.
groups:
  - name: waybill
    rules:
      - alert: WaybillDown
        expr: up{job="waybill"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
      - alert: WaybillNotReady
        expr: waybill_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its broker, or is still loading."
      - alert: WaybillStateIncomplete
        expr: waybill_state_complete == 0 and waybill_ready == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Some topics or subscriptions do not answer on {{ $labels.instance }}, so their alerts cannot fire."
      - alert: WaybillAmbiguousPublishes
        expr: sum by (topic) (rate(waybill_publishes_total{completion="ambiguous"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Publishes to {{ $labels.topic }} keep ending AMBIGUOUS. Check the broker."
      - alert: WaybillUnresolvedPublishes
        expr: max by (topic) (waybill_unresolved_publishes) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} publishes to {{ $labels.topic }} are unresolved. Resolve them within the retry window."
      - alert: WaybillEvidenceNotRecorded
        expr: increase(waybill_evidence_unrecorded_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "The journal of {{ $labels.instance }} is not taking evidence. Check its disk and its load."
      - alert: WaybillTopicNearlyFull
        # Trimming starts at three quarters, so above that it is being held back.
        expr: max by (topic) (waybill_topic_fill_ratio) > 0.85
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.topic }} is nearly full, and a full topic refuses publishes."
      - alert: WaybillBacklogIsOld
        expr: >-
          max by (subscription) (waybill_subscription_oldest_unsettled_age_seconds) > 900
          unless max by (subscription) (waybill_subscription_paused) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A message has waited on {{ $labels.subscription }} for {{ $value | humanizeDuration }}."
      - alert: WaybillDeadLetters
        expr: max by (subscription) (waybill_subscription_dead_letters) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.subscription }} holds {{ $value }} dead letters."
      - alert: WaybillParkedDeliveries
        expr: max by (subscription) (waybill_push_deliveries{state="parked"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} deliveries of {{ $labels.subscription }} may have arrived, and wait for an operator."
      - alert: WaybillEndpointDisabled
        expr: max by (subscription) (waybill_push_endpoint_disabled) == 1
        labels: {severity: critical}
        annotations:
          summary: "The webhook of {{ $labels.subscription }} answered 410 Gone, so its messages wait until it is resumed."
      - alert: WaybillSlowPublishes
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(waybill_publish_duration_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One publish in a hundred takes over half a second on {{ $labels.instance }}."
