# Prometheus alert rules. For the Prometheus Operator, put "groups" under the spec of a PrometheusRule.
groups:
  - name: recua
    rules:
      - alert: RecuaModelFailing
        expr: max by (model_namespace, model) (recua_model_phase{phase=~"Failed|Degraded"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.model_namespace }}/{{ $labels.model }} has replicas that do not start; recua describe says why."
      - alert: RecuaErrorRateHigh
        expr: |
          sum by (model_namespace, model) (rate(recua_requests_total{code=~"5.."}[5m]))
            / sum by (model_namespace, model) (rate(recua_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 5% of requests to {{ $labels.model_namespace }}/{{ $labels.model }} fail; recua_errors_total has the reasons."
      - alert: RecuaRequestsShed
        expr: sum by (model_namespace, model) (rate(recua_errors_total{reason=~"queue_full|queue_timeout|gateway_overloaded"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Requests to {{ $labels.model_namespace }}/{{ $labels.model }} are refused for want of room; add replicas."
      - alert: RecuaFirstTokenSlow
        expr: histogram_quantile(0.95, sum by (model_namespace, model, le) (rate(recua_first_token_seconds_bucket[5m]))) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One stream in twenty of {{ $labels.model_namespace }}/{{ $labels.model }} waits over 10 s for its first token."
      - alert: RecuaReplicasMissing
        expr: |
          sum by (model_namespace, model, role) (recua_replicas_desired) > (
            sum by (model_namespace, model, role) (recua_replicas{phase="Ready"})
              or 0 * sum by (model_namespace, model, role) (recua_replicas_desired))
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model_namespace }}/{{ $labels.model }} has fewer ready replicas than it should; see recua replicas."
      - alert: RecuaSplitFallingBack
        expr: |
          sum by (model_namespace, model) (rate(recua_splits_total{outcome="fallback"}[5m]))
            / sum by (model_namespace, model) (rate(recua_splits_total{outcome!="skipped"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Decode replicas of {{ $labels.model_namespace }}/{{ $labels.model }} compute prompts that prefill replicas should."
