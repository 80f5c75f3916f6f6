name: a pod stays until it has drained, and a drain that is called off is undone
set: {name: db, replicas: 3}
app:
  - {http: POST /drain, status: 202}
  - {http: GET /drained, status: 503, body: 3 connections are open}
  - {http: DELETE /drain, status: 204}
steps:
  - scale: 2
  - wait: 5m
  - expect:
      deleted: []
      calls: [POST /drain, GET /drained]
      reasons: {db-2: 3 connections are open}
  - scale: 3
  - wait: 1m
  - expect:
      deleted: []
      calls: [DELETE /drain]
      settled: true
  - app:
      - {http: POST /drain, status: 500, body: not now}
  - scale: 2
  - wait: 1m
  - expect:
      deleted: []
      noCalls: [GET /drained]
      reasons: {db-2: not now}
  - app:
      - {http: POST /drain, status: 202}
      - {http: GET /drained, fault: timeout}
  - wait: 5m
  - expect:
      deleted: []
      verdicts: {db-2: failed}
      reasons: {db-2: timed-out}
  - app:
      - {http: POST /drain, status: 202}
      - {http: GET /drained, status: 200}
  - wait: 10m
  - expect:
      deleted: [db-2]
      noCalls: [DELETE /drain]
      settled: true
---
name: with no claims, a pod that cannot start does not hold a scale-down
set: {name: db, replicas: 3, claims: none}
steps:
  - pending: db-2
  - kill: db-2
  - scale: 2
  - wait: 5s
  - expect:
      deleted: [db-2]
      settled: true
---
name: a port's name is looked up in the pod
overrides: {settings: {port: admin}, allow: {ports: [admin]}}
set: {name: db, replicas: 3, ports: {admin: 9090}}
app:
  - {http: "*", port: 9090}
steps:
  - scale: 2
  - expect:
      deleted: [db-2]
---
name: a pod that lacks the name is held
overrides: {settings: {port: admin}, allow: {ports: [admin]}}
set: {name: db, replicas: 3}
steps:
  - scale: 2
  - expect:
      deleted: []
      reasons: {db-2: no TCP port named admin}
---
name: a crashed pod is waited for, until a rollout finds it in a crash loop
set: {name: db, replicas: 1, claims: none}
steps:
  - crash: db-0
  - rollout: v2
  - wait: 10s
  - expect:
      deleted: []
  - crash: db-0
  - crash: db-0
  - wait: 1m
  - expect:
      deleted: [db-0]
