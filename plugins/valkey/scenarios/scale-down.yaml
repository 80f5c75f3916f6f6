# A reply is in RESP: `$`, the length in bytes, and then the text.
name: a replica is reset and forgotten before its pod goes
overrides:
  settings: {credentials: {secret: valkey-cluster, passwordKey: valkey-password}, minReplicas: 0}
set: {name: valkey, replicas: 2}
objects:
  - {kind: Secret, metadata: {name: valkey-cluster}, stringData: {valkey-password: hunter2}}
app:
  - {tcp: AUTH, body: "+OK\r\n"}
  - {tcp: CLUSTER * INFO, body: "$18\r\ncluster_state:ok\r\n\r\n"}
  - {tcp: INFO, body: "$23\r\nmaster_link_status:up\r\n\r\n"}
  - {tcp: RESET * SOFT, pod: valkey-1, body: "+OK\r\n"}
  - {tcp: FORGET, pod: valkey-0, body: "+OK\r\n"}
  - tcp: CLUSTER * NODES
    pod: valkey-1
    after: RESET
    body: "$93\r\n\
      bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb 10.0.0.2:6379@16379 myself,master - 0 0 1 connected\n\r\n"
  - tcp: CLUSTER * NODES
    pod: valkey-0
    body: "$225\r\n\
      aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa 10.0.0.1:6379@16379 myself,master - 0 0 1 connected 0-16383\n\
      bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb 10.0.0.2:6379@16379 slave aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa 0 0 1 connected\n\r\n"
  - tcp: CLUSTER * NODES
    pod: valkey-1
    body: "$225\r\n\
      aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa 10.0.0.1:6379@16379 master - 0 0 1 connected 0-16383\n\
      bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb 10.0.0.2:6379@16379 myself,slave aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa 0 0 1 connected\n\r\n"
steps:
  - scale: 1
  - wait: 5s
  - expect:
      deleted: []
      calls: [RESET, FORGET]
      reasons: {valkey-1: told the other nodes to forget it}
  - app:
      - tcp: CLUSTER * NODES
        pod: valkey-0
        body: "$101\r\n\
          aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa 10.0.0.1:6379@16379 myself,master - 0 0 1 connected 0-16383\n\r\n"
  - wait: 5s
  - expect:
      deleted: [valkey-1]
      settled: true
---
name: with no claims, a pod that cannot start goes from a cluster that was never formed
set: {name: valkey, replicas: 2, claims: none}
objects:
  - {kind: Secret, metadata: {name: valkey-cluster}, stringData: {valkey-password: hunter2}}
app:
  - {tcp: AUTH, body: "+OK\r\n"}
  - {tcp: CLUSTER * INFO, body: "+cluster_state:fail\r\n"}
  - {tcp: INFO, body: "+role:master\r\n"}
  - tcp: CLUSTER * NODES
    body: "$93\r\n\
      aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa 10.0.0.1:6379@16379 myself,master - 0 0 1 connected\n\r\n"
steps:
  - pending: valkey-1
  - kill: valkey-1
  - scale: 1
  - wait: 5s
  - expect:
      deleted: [valkey-1]
      settled: true
