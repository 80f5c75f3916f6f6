# For `promtool test rules`.
rule_files: [alerts.yaml]
tests:
  - name: a healthy host raises nothing
    interval: 1m
    input_series:
      - {series: offramp_leader, values: 1x90}
      - {series: 'offramp_workload_hold_seconds{tenant="shop",kind="StatefulSet",workload="db"}', values: 60x90}
      - {series: 'offramp_policies{tenant="shop",state="Enforcing"}', values: 1x90}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 80m, exp_samples: []}
  - name: each trouble raises its alert
    interval: 1m
    input_series:
      - {series: offramp_leader, values: 0x90}
      - {series: offramp_degraded, values: 1x90}
      - {series: 'offramp_workload_hold_seconds{tenant="shop",kind="StatefulSet",workload="db"}', values: 0+60x90}
      - {series: 'offramp_workload_trouble{tenant="shop",kind="StatefulSet",workload="db",trouble="failing"}', values: 1x90}
      - {series: 'offramp_policies{tenant="bank",state="LastGood"}', values: 1x90}
      - {series: 'offramp_workload_trouble{tenant="shop",kind="StatefulSet",workload="db",trouble="lost"}', values: 1x90}
      - {series: 'offramp_workload_trouble{tenant="shop",kind="StatefulSet",workload="db",trouble="problem"}', values: 1x90}
      - {series: offramp_slow_api_requests_total, values: 0+5x90}
      - {series: offramp_webhook_unreachable, values: 1x90}
    alert_rule_test:
      - alertname: OfframpDepartureFailing
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, tenant: shop, kind: StatefulSet, workload: db}
            exp_annotations:
              summary: "A pod of StatefulSet db in shop is held because its policy keeps failing; `offramp status -n shop` says why."
      - alertname: OfframpHeldTooLong
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, tenant: shop, kind: StatefulSet, workload: db}
            exp_annotations:
              summary: "A pod of StatefulSet db in shop has been held for over an hour; `offramp status -n shop` says why."
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples:
          - {labels: '{alertname="OfframpHeldTooLong"}', value: 1}
          - {labels: '{alertname="OfframpPolicyFailing"}', value: 2}
          - {labels: '{alertname="OfframpLostOrdinal"}', value: 1}
          - {labels: '{alertname="OfframpNoLeader"}', value: 1}
          - {labels: '{alertname="OfframpDegraded"}', value: 1}
          - {labels: '{alertname="OfframpDepartureFailing"}', value: 1}
          - {labels: '{alertname="OfframpGuardInTrouble"}', value: 1}
          - {labels: '{alertname="OfframpSlowApiServer"}', value: 1}
          - {labels: '{alertname="OfframpWebhookUnreachable"}', value: 1}
