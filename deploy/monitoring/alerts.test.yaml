# For `promtool test rules`.
rule_files: [alerts.yaml]
tests:
  - name: a healthy host raises nothing
    interval: 1m
    input_series:
      - {series: offramp_leader, values: 1x90}
      - {series: 'offramp_oldest_hold_seconds{tenant="shop"}', values: 60x90}
      - {series: 'offramp_policies{tenant="shop",state="Enforcing"}', values: 1x90}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 80m, exp_samples: []}
  - name: each trouble raises its alert
    interval: 1m
    input_series:
      - {series: offramp_leader, values: 0x90}
      - {series: offramp_degraded, values: 1x90}
      - {series: 'offramp_oldest_hold_seconds{tenant="shop"}', values: 0+60x90}
      - {series: 'offramp_failing_procedures{tenant="shop"}', values: 1x90}
      - {series: 'offramp_policies{tenant="bank",state="LastGood"}', values: 1x90}
      - {series: 'offramp_procedures{tenant="shop",phase="Lost"}', values: 1x90}
      - {series: 'offramp_troubled_guards{tenant="shop"}', values: 1x90}
      - {series: offramp_slow_api_requests_total, values: 0+5x90}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples:
          - {labels: '{alertname="OfframpHeldTooLong"}', value: 1}
          - {labels: '{alertname="OfframpPolicyFailing"}', value: 2}
          - {labels: '{alertname="OfframpLostOrdinal"}', value: 1}
          - {labels: '{alertname="OfframpNoLeader"}', value: 1}
          - {labels: '{alertname="OfframpDegraded"}', value: 1}
          - {labels: '{alertname="OfframpGuardInTrouble"}', value: 1}
          - {labels: '{alertname="OfframpSlowApiServer"}', value: 1}
