name: a rollout takes the active server last, once it has stepped down
set: {name: vault, replicas: 3, parallel: true}
objects:
  - {kind: Secret, metadata: {name: vault-offramp}, stringData: {token: hvs.t0ken-of-offramp}}
app:
  - {http: GET /v1/sys/health, after: POST /v1/sys/step-down, status: 429, json: {sealed: false}}
  - {http: GET /v1/sys/health, pod: vault-2, json: {sealed: false}}
  - {http: GET /v1/sys/health, status: 429, json: {sealed: false}}
  - {http: POST /v1/sys/step-down, pod: vault-2, containing: hvs.t0ken-of-offramp, status: 204, times: 1}
  - http: GET /v1/sys/storage/raft/autopilot/state
    json:
      data:
        voters: [a, b, c]
        servers:
          a: {address: "vault-0.vault-internal:8201", healthy: true}
          b: {address: "vault-1.vault-internal:8201", healthy: true}
          c: {address: "vault-2.vault-internal:8201", healthy: true}
steps:
  - rollout: v2
  - wait: 1m
  - expect: {deleted: [vault-1, vault-0, vault-2], calls: [vault-2 POST /v1/sys/step-down], settled: true}
---
name: a server stays while the others are no majority, though their pods are ready
set: {name: vault, replicas: 3, parallel: true}
objects:
  - {kind: Secret, metadata: {name: vault-offramp}, stringData: {token: hvs.t0ken-of-offramp}}
app:
  - {http: GET /v1/sys/health, json: {sealed: false}}
  - http: GET /v1/sys/storage/raft/autopilot/state
    json:
      data:
        voters: [a, b, c]
        servers:
          a: {address: "vault-0.vault-internal:8201", healthy: true}
          b: {address: "vault-1.vault-internal:8201", healthy: false}
          c: {address: "vault-2.vault-internal:8201", healthy: true}
          d: {address: "vault-10.vault-internal:8201", healthy: true}
steps:
  - evict: vault-0
  - wait: 5m
  - expect: {deleted: [], noCalls: [POST], reasons: {vault-0: no majority of 3}}
---
name: an active server that wins again is asked again
set: {name: vault, replicas: 3, parallel: true}
objects:
  - {kind: Secret, metadata: {name: vault-offramp}, stringData: {token: hvs.t0ken-of-offramp}}
app:
  - {http: GET /v1/sys/health, json: {sealed: false}}
  - {http: POST /v1/sys/step-down, status: 204}
  - http: GET /v1/sys/storage/raft/autopilot/state
    json:
      data:
        voters: [a, b, c]
        servers:
          a: {address: "vault-0.vault-internal:8201", healthy: true}
          b: {address: "vault-1.vault-internal:8201", healthy: true}
          c: {address: "vault-2.vault-internal:8201", healthy: true}
steps:
  - evict: vault-0
  - wait: 1m
  - expect:
      deleted: []
      calls: [POST /v1/sys/step-down, POST /v1/sys/step-down]
      reasons: {vault-0: waiting for another server to become active}
---
name: a server is removed only once its pod has gone
set: {name: vault, replicas: 3, parallel: true}
objects:
  - {kind: Secret, metadata: {name: vault-offramp}, stringData: {token: hvs.t0ken-of-offramp}}
app:
  - {http: GET /v1/sys/health, status: 429, json: {sealed: false}}
  - http: GET /v1/sys/storage/raft/autopilot/state
    json:
      data:
        voters: [a, b, c]
        servers:
          a: &a {node_id: a, address: "vault-0.vault-internal:8201", healthy: true}
          b: &b {node_id: b, address: "vault-1.vault-internal:8201", healthy: true}
          c: &c {node_id: c, address: "vault-2.vault-internal:8201", healthy: true}
  - {http: GET /v1/sys/storage/raft/configuration, json: {data: {config: {servers: [*a, *b, *c]}}}}
  - {http: POST /v1/sys/storage/raft/remove-peer, status: 204}
steps:
  - scale: 2
  - wait: 10s
  - expect:
      deleted: [vault-2]
      calls: ['vault-0 POST /v1/sys/storage/raft/remove-peer {"server_id":"c"}']
      noCalls: [vault-2 POST]
      settled: false
  - app: [{http: GET /v1/sys/storage/raft/configuration, json: {data: {config: {servers: [*a, *b]}}}}]
  - wait: 10s
  - expect: {settled: true}
---
name: a sealed server is not scaled away
set: {name: vault, replicas: 3, parallel: true}
app:
  - {http: GET /v1/sys/health, status: 503, json: {sealed: true}}
steps:
  - scale: 2
  - wait: 1m
  - expect: {deleted: [], reasons: {vault-2: vault-2 is sealed}}
  - delete: vault-2
  - wait: 1m
  - expect: {deleted: []}
---
name: a rollout waits for each new server to be unsealed
set: {name: vault, replicas: 3, parallel: true}
app:
  - {http: GET /v1/sys/health, status: 503, json: {sealed: true}}
steps:
  - rollout: v2
  - wait: 10m
  - expect: {deleted: [vault-2], reasons: {vault-2: waiting for vault-2 to be unsealed}}
---
name: an expired token holds the pod, and the status says so
set: {name: vault, replicas: 3, parallel: true}
objects:
  - {kind: Secret, metadata: {name: vault-offramp}, stringData: {token: hvs.t0ken-of-offramp}}
app:
  - {http: GET /v1/sys/health, status: 429, json: {sealed: false}}
  - {http: GET /v1/sys/storage/*, status: 403, json: {errors: [permission denied]}}
steps:
  - evict: vault-1
  - wait: 1m
  - expect: {deleted: [], reasons: {vault-1: permission denied}}
---
name: a lone server with no claim stays, since its data would go with it
set: {name: vault, replicas: 1, parallel: true, claims: none}
objects:
  - {kind: Secret, metadata: {name: vault-offramp}, stringData: {token: hvs.t0ken-of-offramp}}
app:
  - {http: GET /v1/sys/health, json: {sealed: false}}
  - http: GET /v1/sys/storage/raft/autopilot/state
    json: {data: {voters: [a], servers: {a: {healthy: true, address: "vault-0.vault-internal:8201"}}}}
steps:
  - evict: vault-0
  - wait: 1m
  - expect: {deleted: [], reasons: {vault-0: no majority of 1}}
