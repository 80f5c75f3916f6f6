# wildfly-operator #111: the operator could not dial port 4712, and the scale-down waited for ever.
name: with the listener out of reach, two periodic recovery cycles are waited out
overrides:
  settings: {exec: {}} # no login
set: {name: shop, replicas: 2}
app:
  - {http: POST /management, containing: server-state, json: {outcome: success, result: running}}
  - {http: POST /management, containing: running-mode, json: {outcome: success, result: NORMAL}}
  - {http: POST /management, containing: suspend-state, json: {outcome: success, result: RUNNING}}
  - {http: POST /management, containing: start-time, json: {outcome: success, result: 1772442000000}}
  - {http: POST /management, containing: inflight-transactions, json: {outcome: success, result: 0}}
  - http: POST /management
    containing: dump-all-threads
    json: {outcome: success, result: [{stack-trace: [{class-name: java.lang.Thread, method-name: run}]}]}
  - {http: POST /management, containing: '"enabled"', json: {outcome: success, result: []}}
  - {http: POST /management, containing: probe, json: {outcome: success}}
  - {http: POST /management, containing: recovery-listener, json: {outcome: success, result: true}}
  - {http: POST /management, containing: read-children-resources, json: {outcome: success, result: {}}}
  - {tcp: "*", port: 4712, fault: unreachable}
  - {exec: ejb-xa-recovery}
steps:
  - scale: 1
  - wait: 4m30s
  - expect:
      deleted: []
      labels: {shop-1: {wildfly.org/operated-by-loadbalancer: disabled}}
      reasons: {shop-1: the recovery listener on port 4712 cannot be reached}
  - wait: 20s
  - expect:
      calls: [probe, read-children-resources, ejb-xa-recovery]
      deleted: [shop-1]
---
# The other half of wildfly-operator #111: with no listener, the pod went with its log unread.
name: with no listener, an in-doubt transaction still holds the pod
overrides:
  settings: {recoveryPeriod: 10s}
set: {name: shop, replicas: 2, claims: deleted}
app:
  - {http: POST /management, containing: server-state, json: {outcome: success, result: running}}
  - {http: POST /management, containing: running-mode, json: {outcome: success, result: NORMAL}}
  - {http: POST /management, containing: suspend-state, json: {outcome: success, result: RUNNING}}
  - {http: POST /management, containing: start-time, json: {outcome: success, result: 1772442000000}}
  - {http: POST /management, containing: inflight-transactions, json: {outcome: success, result: 0}}
  - http: POST /management
    containing: dump-all-threads
    json: {outcome: success, result: [{stack-trace: [{class-name: java.lang.Thread, method-name: run}]}]}
  - {http: POST /management, containing: '"enabled"', json: {outcome: success, result: []}}
  - {http: POST /management, containing: probe, json: {outcome: success}}
  - {http: POST /management, containing: recovery-listener, json: {outcome: success, result: false}}
  - {http: POST /management, containing: read-children-names, json: {outcome: success, result: [transactions]}}
  - http: POST /management
    containing: read-children-resources
    json:
      outcome: success
      result: {"0:ffff0a000007:1a2b3c:5d9d0001:11": {participants: {"java:/OrdersDS": {status: PREPARED}}}}
steps:
  - scale: 1
  - wait: 2m
  - expect:
      deleted: []
      claims: [data-shop-0, data-shop-1]
      reasons: {shop-1: 1 in-doubt transaction}
  - app:
      - {http: POST /management, containing: read-children-resources, json: {outcome: success, result: {}}}
  - wait: 30s
  - expect:
      deleted: [shop-1]
      claims: [data-shop-0]
