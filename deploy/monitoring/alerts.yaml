groups:
  - name: offramp
    rules:
      - alert: OfframpHeldTooLong
        expr: max by (tenant) (offramp_oldest_hold_seconds) > 3600
        labels: {severity: warning}
        annotations:
          summary: "A pod in {{ $labels.tenant }} has been held for over an hour; `offramp status -n {{ $labels.tenant }}` says why."
      - alert: OfframpPolicyFailing
        expr: max by (tenant) (offramp_policies{state=~"Failed|LastGood"} or offramp_failing_procedures) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A policy in {{ $labels.tenant }} is refused or cannot answer; `offramp status -n {{ $labels.tenant }}` says why."
      - alert: OfframpLostOrdinal
        expr: max by (tenant) (offramp_procedures{phase="Lost"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A pod in {{ $labels.tenant }} left undrained, and its volume is waiting for a decision."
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
        expr: max by (tenant) (offramp_troubled_guards) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A workload in {{ $labels.tenant }} makes no progress; `offramp status -n {{ $labels.tenant }}` says why."
      - alert: OfframpSlowApiServer
        expr: max(rate(offramp_slow_api_requests_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The API server takes over 3 s to answer Offramp, so guarded pods may stay held."
