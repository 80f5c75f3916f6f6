groups:
  - name: offramp
    rules:
      - alert: OfframpHeldTooLong
        expr: max by (tenant, kind, workload) (offramp_workload_hold_seconds) > 3600
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A pod of {{ $labels.kind }} {{ $labels.workload }} in {{ $labels.tenant }} has been held for over an hour; `offramp status -n {{ $labels.tenant }}` says why."
      - alert: OfframpPolicyFailing
        expr: max by (tenant, kind, workload) (offramp_policies{state=~"Failed|LastGood"} or offramp_workload_trouble{trouble="failing"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A policy in {{ $labels.tenant }} {{ if $labels.workload }}cannot answer for {{ $labels.kind }} {{ $labels.workload }}{{ else }}is refused{{ end }}; `offramp status -n {{ $labels.tenant }}` says why."
      - alert: OfframpDepartureFailing
        expr: max by (tenant, kind, workload) (offramp_workload_trouble{trouble="failing"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A pod of {{ $labels.kind }} {{ $labels.workload }} in {{ $labels.tenant }} is held because its policy keeps failing; `offramp status -n {{ $labels.tenant }}` says why."
      - alert: OfframpLostOrdinal
        expr: max by (tenant, kind, workload) (offramp_workload_trouble{trouble="lost"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A pod of {{ $labels.kind }} {{ $labels.workload }} in {{ $labels.tenant }} left undrained, and its volume is waiting for a decision."
      - alert: OfframpNoLeader
        expr: absent(offramp_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No Offramp host leads, so every guarded scale-down, rollout and eviction is held."
      - alert: OfframpDegraded
        expr: max(offramp_degraded) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An Offramp host cannot watch the cluster, so it deletes nothing."
      - alert: OfframpGuardInTrouble
        expr: max by (tenant, kind, workload) (offramp_workload_trouble{trouble="problem"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.workload }} in {{ $labels.tenant }} makes no progress; `offramp status -n {{ $labels.tenant }}` says why."
      - alert: OfframpSlowApiServer
        expr: max(rate(offramp_slow_api_requests_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The API server takes over 3 s to answer Offramp, so guarded pods may stay held."
      - alert: OfframpWebhookUnreachable
        expr: max(offramp_webhook_unreachable) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The API server cannot call Offramp's webhook, so deletes of guarded pods pass unasked; run `offramp doctor`."
