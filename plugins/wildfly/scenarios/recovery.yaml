name: a pod goes after two clean scans, and a failed scan does not count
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
  - {tcp: PING, body: "PONG\n"}
  - {tcp: VERBOSE_SCAN, body: "ERROR\n"}
  - {exec: ejb-xa-recovery}
steps:
  - scale: 1
  - wait: 50s
  - expect:
      deleted: []
      reasons: {shop-1: the last recovery scan reported ERROR}
  - app: [{tcp: VERBOSE_SCAN, body: "DONE\n"}]
  - wait: 1m
  - expect:
      calls: [VERBOSE_SCAN, VERBOSE_SCAN, probe, read-children-resources, ejb-xa-recovery]
      deleted: [shop-1]
---
name: a heuristic transaction blocks until a person releases the pod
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
  - http: POST /management
    containing: read-children-resources
    json:
      outcome: success
      result: {"0:ffff0a000007:1a2b3c:5d9d0001:11": {participants: {"java:/OrdersDS": {status: HEURISTIC_MIXED}}}}
  - {tcp: PING, body: "PONG\n"}
  - {tcp: VERBOSE_SCAN, body: "DONE\n"}
steps:
  - scale: 1
  - wait: 2m
  - expect:
      deleted: []
      verdicts: {shop-1: blocked}
      reasons: {shop-1: java:/OrdersDS is HEURISTIC_MIXED}
  - release: shop-1
  - expect: {deleted: [shop-1]}
---
name: a rollout that keeps the volumes asks the server nothing
set: {name: shop, replicas: 2}
steps:
  - rollout: v2
  - wait: 30s
  - expect:
      deleted: [shop-1, shop-0]
      noCalls: [/management]
---
name: with no claims, a pod that cannot start does not hold a scale-down
set: {name: shop, replicas: 2, claims: none}
steps:
  - pending: shop-1
  - kill: shop-1
  - scale: 1
  - wait: 5s
  - expect:
      deleted: [shop-1]
      settled: true
