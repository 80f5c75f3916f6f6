name: a rollout takes the leader last, and hands over to the replica with the least lag
set: {name: acid, replicas: 3, container: postgres}
app:
  - {http: GET /config, json: {ttl: 30}}
  - {http: GET /readiness}
  - {http: POST /switchover}
  - http: GET /cluster
    after: POST /switchover
    json: {members: [{name: acid-1, role: leader, state: running}, {name: acid-2, role: replica, state: streaming}]}
  - http: GET /cluster
    json:
      members:
        - {name: acid-0, role: replica, state: streaming, lag: 900}
        - {name: acid-1, role: replica, state: streaming, lag: 0}
        - {name: acid-2, role: leader, state: running}
steps:
  - rollout: v2
  - wait: 1m
  - expect:
      deleted: [acid-1, acid-0, acid-2]
      calls: ['acid-2 POST /switchover {"candidate":"acid-1","leader":"acid-2"}']
      settled: true
---
name: a leader stays while no replica can take over, and whatever a switchover answers
set: {name: acid, replicas: 5, container: postgres}
app:
  - {http: GET /config, json: {}}
  - {http: POST /switchover, body: Successfully switched over}
  - http: GET /cluster
    json:
      members:
        - &leader {name: acid-0, role: leader, state: running}
        - {name: acid-1, role: replica, state: streaming, lag: unknown}
        - {name: acid-2, role: replica, state: streaming, lag: 0, tags: {nofailover: true}}
        - {name: acid-3, role: replica, state: starting, lag: 0}
        - {name: acid-4, role: replica, state: streaming, lag: 0, tags: {failover_priority: 0}}
steps:
  - evict: acid-0
  - wait: 1m
  - expect: {deleted: [], noCalls: [POST], reasons: {acid-0: no replica can take over}}
  - app: [{http: GET /cluster, json: {members: [*leader, {name: acid-3, role: replica, state: streaming, lag: 0}]}}]
  - wait: 1m
  - expect: {deleted: [], calls: [POST /switchover], reasons: {acid-0: handing over to acid-3}}
---
name: a scale-down hands over to a replica that stays, or to the synchronous standby if there is one
set: {name: acid, replicas: 3, container: postgres}
app:
  - {http: GET /config, json: {}}
  - {http: POST /switchover, status: 503, body: Switchover status unknown}
  - http: GET /cluster
    json:
      members:
        - &stays {name: acid-0, role: replica, state: streaming, lag: 900}
        - {name: acid-1, role: replica, state: streaming, lag: 0}
        - &leader {name: acid-2, role: leader, state: running}
steps:
  - scale: 1
  - wait: 10s
  - expect: {deleted: [], calls: ['"candidate":"acid-0"'], noCalls: ['"candidate":"acid-1"']}
  - app:
      - http: GET /cluster
        json: {members: [*stays, {name: acid-1, role: sync_standby, state: streaming, lag: 0}, *leader]}
  - wait: 10s
  - expect: {deleted: [], calls: ['"candidate":"acid-1"']}
---
name: a replica stays while Patroni is paused, nobody leads, or strict mode needs it
set: {name: acid, replicas: 2, container: postgres}
app:
  - {http: GET /config, json: {pause: true}}
  - {http: GET /cluster, json: {members: [&standby {name: acid-1, role: sync_standby, state: streaming, lag: 0}]}}
steps:
  - scale: 1
  - wait: 10s
  - expect: {deleted: [], reasons: {acid-1: Patroni is paused}}
  - app: [{http: GET /config, json: {synchronous_mode: true, synchronous_mode_strict: true}}]
  - wait: 10s
  - expect: {deleted: [], reasons: {acid-1: waiting for a leader}}
  - app: [{http: GET /cluster, json: {members: [{name: acid-0, role: leader, state: running}, *standby]}}]
  - wait: 10s
  - expect: {deleted: [], reasons: {acid-1: would stop all writes}}
  - app: [{http: GET /config, json: {synchronous_mode: true}}]
  - wait: 10s
  - expect: {deleted: [acid-1], settled: true}
---
name: a rollout replaces a crashed server, and waits for it to catch up
set: {name: acid, replicas: 2, container: postgres}
app:
  - {http: GET /readiness, status: 503}
  - {http: GET /cluster, json: {members: [{name: acid-0, role: leader, state: running}]}}
steps:
  - crash: acid-1
  - rollout: v2
  - wait: 5m
  - expect: {deleted: [acid-1], reasons: {acid-1: waiting for acid-1 to catch up}}
---
name: a lone server restarts with no switchover
set: {name: acid, replicas: 1, container: postgres}
app:
  - {http: GET /config, json: {}}
  - {http: GET /readiness}
  - {http: GET /cluster, json: {members: [{name: acid-0, role: leader, state: running}]}}
steps:
  - rollout: v2
  - wait: 10s
  - expect: {deleted: [acid-0], noCalls: [POST], settled: true}
---
name: a crashed pod is held in a scale-down, and the reason names the fix
set: {name: acid, replicas: 3, container: postgres}
steps:
  - crash: acid-2
  - scale: 2
  - wait: 1m
  - expect: {deleted: [], reasons: {acid-2: "its app is not running, so start it"}}
---
name: a lone server with no claim stays, since its data would go with it
set: {name: acid, replicas: 1, container: postgres, claims: none}
app:
  - {http: GET /config, json: {}}
  - {http: GET /cluster, json: {members: [{name: acid-0, role: leader, state: running}]}}
steps:
  - evict: acid-0
  - wait: 1m
  - expect: {deleted: [], reasons: {acid-0: no replica can take over}}
---
name: a pause counts in any of Patroni's words for true, and a replacement must stream
set: {name: acid, replicas: 2, container: postgres}
app:
  - {http: GET /config, json: {pause: "Yes"}}
  - {http: GET /readiness}
  - http: GET /cluster
    json: {members: [{name: acid-0, role: leader, state: running}, {name: acid-1, role: replica, state: running}]}
steps:
  - evict: acid-1
  - wait: 10s
  - expect: {deleted: [], reasons: {acid-1: Patroni is paused}}
  - app: [{http: GET /config, json: {}}]
  - wait: 1m
  - expect: {deleted: [acid-1], reasons: {acid-1: to stream from the leader}}
