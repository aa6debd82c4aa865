# For promtool test rules. Every alert fires for the Model "sick", and none for "well".
rule_files: [../../../examples/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'recua_model_phase{model="sick", phase="Failed"}', values: 1+0x40}
      - {series: 'recua_model_phase{model="well", phase="Running"}', values: 1+0x40}
      - {series: 'recua_requests_total{model="sick", code="502"}', values: 0+10x40}
      - {series: 'recua_requests_total{model="sick", code="200"}', values: 0+90x40}
      - {series: 'recua_requests_total{model="well", code="502"}', values: 0+1x40}
      - {series: 'recua_requests_total{model="well", code="200"}', values: 0+99x40}
      - {series: 'recua_errors_total{model="sick", reason="queue_full"}', values: 0+1x40}
      - {series: 'recua_errors_total{model="well", reason="rate_limit_exceeded"}', values: 0+1x40}
      - {series: 'recua_first_token_seconds_bucket{model="sick", le="10"}', values: 0+8x40}
      - {series: 'recua_first_token_seconds_bucket{model="sick", le="30"}', values: 0+10x40}
      - {series: 'recua_first_token_seconds_bucket{model="sick", le="+Inf"}', values: 0+10x40}
      - {series: 'recua_first_token_seconds_bucket{model="well", le="10"}', values: 0+10x40}
      - {series: 'recua_first_token_seconds_bucket{model="well", le="+Inf"}', values: 0+10x40}
      - {series: 'recua_replicas_desired{model="sick", role="serve"}', values: 1+0x40}
      - {series: 'recua_replicas_desired{model="well", role="serve"}', values: 1+0x40}
      - {series: 'recua_replicas{model="well", role="serve", phase="Ready"}', values: 1+0x40}
      - {series: 'recua_splits_total{model="sick", outcome="fallback"}', values: 0+1x40}
      - {series: 'recua_splits_total{model="well", outcome="fallback"}', values: 0+0x40}
      - {series: 'recua_splits_total{model="well", outcome="transferred"}', values: 0+5x40}
    promql_expr_test:
      - expr: count by (model) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples: [{labels: '{model="sick"}', value: 6}]
