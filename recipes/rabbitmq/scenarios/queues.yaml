name: a rollout waits for each node to be in service, and for every queue to have a replica to spare
set: {name: mq, replicas: 3, parallel: true, container: rabbitmq, ports: {management: 15672}}
objects:
  - {kind: Secret, metadata: {name: rabbitmq-default-user}, stringData: {username: default_user, password: pa55word}}
app:
  - {http: GET /api/health/checks/is-in-service, status: 503}
  - http: GET /api/health/checks/node-is-quorum-critical
    status: 503
    json: {status: failed, queues: [{readable_name: queue 'orders' in vhost '/'}]}
steps:
  - rollout: v2
  - wait: 1m
  - expect: {deleted: [], reasons: {mq-2: queue 'orders' in vhost '/' would lose its quorum}}
  - app: [{http: GET /api/health/checks/node-is-quorum-critical, json: {status: ok}}]
  - wait: 1m
  - expect: {deleted: [mq-2], reasons: {mq-2: waiting for mq-2 to be in service}}
  - app: [{http: GET /api/health/checks/is-in-service}]
  - wait: 1m
  - expect: {deleted: [mq-2, mq-1, mq-0], noCalls: [exec, POST], settled: true}
---
name: a scale-down waits for a classic queue and a stream, copies a quorum queue, and then forgets the node
set: {name: mq, replicas: 4, parallel: true, container: rabbitmq, ports: {management: 15672}}
objects:
  - {kind: Secret, metadata: {name: rabbitmq-default-user}, stringData: {username: default_user, password: pa55word}}
app:
  - {http: GET /api/health/checks/node-is-quorum-critical, json: {status: ok}}
  - {http: POST /api/queues/quorum/*, status: 204}
  - {exec: rabbitmqctl forget_cluster_node}
  - http: GET /api/nodes*
    json:
      - {name: &0 rabbit@mq-0.nodes.default, running: true}
      - {name: &1 rabbit@mq-1.nodes.default, running: true}
      - {name: &2 rabbit@mq-2.nodes.default, running: true}
      - {name: &3 rabbit@mq-3.nodes.default, running: true}
  - http: GET /api/queues*
    json:
      - {vhost: /, name: replies, type: classic, node: *3, durable: true, exclusive: true}
      - &elsewhere {vhost: /, name: other, type: classic, node: *0, durable: true, exclusive: false}
      - &jobs {vhost: /, name: jobs, type: classic, node: *3, durable: true, exclusive: false}
steps:
  - scale: 3
  - wait: 1m
  - expect: {deleted: [], reasons: {mq-3: the classic queue jobs in / needs mq-3}}
  - app:
      - http: GET /api/queues*
        json: [{vhost: /, name: log, type: stream, node: *0, members: [*0, *3], durable: true, exclusive: false}]
  - wait: 10s
  - expect: {deleted: [], noCalls: [POST], reasons: {mq-3: the stream queue log in / needs mq-3}}
  - app:
      - http: GET /api/queues*
        json: [{vhost: /, name: a/b, type: quorum, node: *3, members: [*0, *2, *3], durable: true, exclusive: false}]
  - wait: 5s
  - expect:
      deleted: []
      calls: ['POST /api/queues/quorum/%2F/a%2Fb/replicas/add {"node":"rabbit@mq-1.nodes.default"}']
  # A classic queue is declared on the node just as it goes.
  - app:
      - {http: GET /api/queues*, pod: mq-3, json: [*elsewhere]}
      - {http: GET /api/queues*, json: [*jobs]}
  - wait: 1m
  - expect: {deleted: [mq-3], noCalls: [exec], reasons: {mq-3: the queue jobs was left on mq-3}}
  - app: [{http: GET /api/queues*, json: [*elsewhere]}]
  - wait: 10s
  - expect: {calls: [mq-0 exec rabbitmqctl forget_cluster_node rabbit@mq-3.nodes.default], settled: true}
---
name: a cluster is not scaled below three nodes
set: {name: mq, replicas: 3, parallel: true, container: rabbitmq, ports: {management: 15672}}
objects:
  - {kind: Secret, metadata: {name: rabbitmq-default-user}, stringData: {username: default_user, password: pa55word}}
app:
  - {http: GET /api/nodes*, json: []}
  - {http: GET /api/health/checks/is-in-service}
steps:
  - scale: 2
  - wait: 1m
  - expect: {deleted: [], reasons: {mq-2: with fewer than three nodes}}
  - scale: 3
  - wait: 10s
  - expect: {deleted: [], settled: true}
---
name: a pod with no claim stays while it has a durable classic queue
set: {name: mq, replicas: 3, parallel: true, container: rabbitmq, ports: {management: 15672}, claims: none}
objects:
  - {kind: Secret, metadata: {name: rabbitmq-default-user}, stringData: {username: default_user, password: pa55word}}
app:
  - {http: GET /api/health/checks/*, json: {status: ok}}
  - http: GET /api/queues*
    json: [{vhost: /, name: mail, type: classic, node: rabbit@mq-1.nodes.default, durable: true, exclusive: false}]
steps:
  - rollout: v2
  - wait: 1m
  - expect: {deleted: [mq-2], reasons: {mq-1: its durable classic queues would be lost}}
