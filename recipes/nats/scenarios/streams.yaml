name: a rollout takes the leader last, and waits while a server is behind or missing
set: {name: nats, replicas: 3, ports: {nats: 4222, monitor: 8222}}
app:
  - {http: GET /jsz, json: {meta_cluster: {leader: nats-2, cluster_size: 3}}}
  - {http: GET /healthz, pod: nats-0, status: 503, body: JetStream stream is not current}
  - {http: GET /healthz}
steps:
  - rollout: v2
  - wait: 1m
  - expect: {deleted: [], reasons: {nats-1: stream is not current}}
  - app: [{http: GET /healthz}, {http: GET /jsz, json: {meta_cluster: {leader: nats-2, cluster_size: 4}}}]
  - wait: 1m
  - expect: {deleted: [], reasons: {nats-1: the cluster has 4 members}}
  - app: [{http: GET /jsz, json: {meta_cluster: {leader: nats-2, cluster_size: 3}}}]
  - wait: 1m
  - expect: {deleted: [nats-1, nats-0, nats-2], noCalls: [CONNECT], settled: true}
---
name: a scale-down moves the streams, and removes the server only once its pod has gone
set: {name: nats, replicas: 4, ports: {nats: 4222, monitor: 8222}}
objects:
  - {apiVersion: v1, kind: Secret, metadata: {name: nats-sys}, stringData: {password: long-enough}}
app:
  - {http: GET /healthz}
  - {http: GET /jsz, json: {meta_cluster: {leader: nats-0, cluster_size: 4}}}
  - http: GET /jsz?*
    json: {server_id: ABC, streams: 1, account_details: [{}, {stream_detail: [{config: {name: keys, num_replicas: 3}}]}]}
  - {http: GET /raftz*, json: {SYS: {_meta_: {id: yrzKKRBu}}}}
  - {tcp: CONNECT, body: "-ERR 'Authorization Violation'\r\n"}
steps:
  - scale: 3
  - wait: 1m
  - expect: {deleted: [], noCalls: [EVACUATE], reasons: {nats-3: needs a user of the system account}}
  - app: [{tcp: CONNECT, body: "MSG inbox 1 16\r\n{\"success\":true}\r\n"}]
  - wait: 1m
  - expect: {deleted: [], calls: [EVACUATE], noCalls: [REMOVE], reasons: {nats-3: moving 1 streams}}
  - app: [{http: GET /jsz?*, json: {server_id: ABC, streams: 0}}]
  - wait: 1m
  - expect: {deleted: [nats-3], calls: ['nats-0 tcp * $JS.API.SERVER.REMOVE * {"peer_id":"yrzKKRBu"}'], settled: true}
---
name: a stream that would lose a replica holds a scale-down
set: {name: nats, replicas: 3, ports: {nats: 4222, monitor: 8222}}
app:
  - {http: GET /healthz}
  - http: GET /jsz?*
    json: {server_id: ABC, streams: 1, account_details: [{stream_detail: [{config: {name: keys, num_replicas: 3}}]}]}
steps:
  - scale: 2
  - wait: 1m
  - expect: {deleted: [], reasons: {nats-2: the stream keys has 3 replicas}}
  - app:
      - http: GET /jsz?*
        json:
          server_id: ABC
          streams: 1
          account_details: [{stream_detail: [{config: {name: keys, num_replicas: 1, placement: {tags: [ssd]}}}]}]
  - wait: 1m
  - expect: {deleted: [], noCalls: [CONNECT], reasons: {nats-2: placed by tags}}
---
name: with no volume claim, the only replica of a stream holds its pod
set: {name: nats, replicas: 3, claims: none, ports: {nats: 4222, monitor: 8222}}
app:
  - {http: GET /healthz}
  - http: GET /jsz?*
    json: {server_id: ABC, streams: 1, account_details: [{stream_detail: [{config: {name: keys, num_replicas: 1}}]}]}
steps:
  - evict: nats-0
  - wait: 1m
  - expect: {deleted: [], reasons: {nats-0: keys has one replica}}
