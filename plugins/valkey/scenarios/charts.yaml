# The chart starts three such shards. A reply is in RESP: `$`, the length in bytes, and then the text.
name: the example evicts a replica of Bitnami's chart, and does not scale a shard's last one away
objects:
  - {kind: Secret, metadata: {name: valkey-cluster}, stringData: {valkey-password: hunter2}}
  - kind: StatefulSet
    apiVersion: apps/v1
    metadata: {name: valkey-cluster}
    spec:
      replicas: 2
      serviceName: valkey-cluster-headless
      podManagementPolicy: Parallel
      selector:
        matchLabels: &labels
          app.kubernetes.io/name: valkey-cluster
          app.kubernetes.io/instance: valkey-cluster
      template:
        metadata: {labels: *labels}
        spec:
          containers: [{name: valkey-cluster, ports: [{containerPort: 6379}, {containerPort: 16379}]}]
      volumeClaimTemplates: [{metadata: {name: valkey-data}}]
app:
  - {tcp: AUTH * hunter2, body: "+OK\r\n"}
  - {tcp: CLUSTER * INFO, body: "$18\r\ncluster_state:ok\r\n\r\n"}
  - {tcp: INFO, body: "$23\r\nmaster_link_status:up\r\n\r\n"}
  - tcp: CLUSTER * NODES
    pod: valkey-cluster-0
    body: "$227\r\n\
      aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa 10.0.0.10:6379@16379 myself,master - 0 0 1 connected 0-16383\n\
      bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb 10.0.0.11:6379@16379 slave aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa 0 0 1 connected\n\r\n"
  - tcp: CLUSTER * NODES
    pod: valkey-cluster-1
    body: "$227\r\n\
      aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa 10.0.0.10:6379@16379 master - 0 0 1 connected 0-16383\n\
      bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb 10.0.0.11:6379@16379 myself,slave aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa 0 0 1 connected\n\r\n"
steps:
  - evict: valkey-cluster-1
  - wait: 10s
  - expect:
      deleted: [valkey-cluster-1]
      calls: [AUTH]
      settled: true
  # The template lists every node, so the same upgrade is a rollout.
  - scale: 1
  - rollout: v2
  - wait: 1m
  - expect:
      pods: [valkey-cluster-0, valkey-cluster-1]
      verdicts: {valkey-cluster-1: blocked}
      reasons: {valkey-cluster-1: would be left with 0 replicas}
      noCalls: [RESET]
---
name: the example for Valkey's own chart rolls it out, each replica in sync before the next pod goes
policy: ../policy-replicas.yaml
objects:
  - kind: StatefulSet
    apiVersion: apps/v1
    metadata: {name: valkey}
    spec:
      replicas: 3
      serviceName: valkey-headless
      selector:
        matchLabels: &labels
          app.kubernetes.io/name: valkey
          app.kubernetes.io/instance: valkey
      template:
        metadata: {labels: *labels}
        spec:
          containers: [{name: valkey, ports: [{name: tcp, containerPort: 6379}]}]
      volumeClaimTemplates: [{metadata: {name: valkey-data}}]
app:
  - {tcp: CLUSTER, body: "-ERR This instance has cluster support disabled\r\n"}
  - {tcp: CONFIG * save, body: "*2\r\n$4\r\nsave\r\n$6\r\n3600 1\r\n"}
  - {tcp: INFO, pod: valkey-0, body: "$13\r\nrole:master\r\n\r\n"}
  - {tcp: INFO, body: "$37\r\nrole:slave\r\nmaster_link_status:down\r\n\r\n"}
steps:
  - rollout: v2
  - wait: 1m
  - expect:
      deleted: [valkey-2]
      reasons: {valkey-2: not yet in sync}
  - app:
      - {tcp: INFO, pod: valkey-0, body: "$13\r\nrole:master\r\n\r\n"}
      - {tcp: INFO, body: "$35\r\nrole:slave\r\nmaster_link_status:up\r\n\r\n"}
  - wait: 1m
  - expect:
      deleted: [valkey-2, valkey-1, valkey-0]
      settled: true
---
name: with auth.enabled, the password is in the Secret that Valkey's own chart makes
policy: ../policy-replicas.yaml
overrides:
  settings: {credentials: {secret: valkey-auth, passwordKey: default-password}}
  allow: {ports: [6379], secrets: [valkey-auth]}
objects:
  - {kind: Secret, metadata: {name: valkey-auth}, stringData: {default-password: hunter2}}
set: {name: valkey, replicas: 2}
app:
  - {tcp: AUTH * hunter2, body: "+OK\r\n"}
  - {tcp: CLUSTER, body: "-ERR This instance has cluster support disabled\r\n"}
  - {tcp: INFO, pod: valkey-0, body: "$13\r\nrole:master\r\n\r\n"}
  - {tcp: INFO, body: "$35\r\nrole:slave\r\nmaster_link_status:up\r\n\r\n"}
steps:
  - evict: valkey-1
  - wait: 30s
  - expect:
      deleted: [valkey-1]
      calls: [AUTH]
