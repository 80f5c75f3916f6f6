# Each frame is a reply in Kafka's binary protocol, and the comment above it says what it holds.
name: the example logs in to a stock install, and evicts a node once its partition can spare it
objects:
  - kind: Secret
    metadata: {name: kafka-user-passwords}
    stringData: {client-passwords: "hunter2,other", system-user-password: hunter2, controller-password: other}
  - kind: StatefulSet
    apiVersion: apps/v1
    metadata: {name: kafka-controller}
    spec:
      replicas: 3
      serviceName: kafka-controller-headless
      podManagementPolicy: Parallel
      selector:
        matchLabels: &labels
          app.kubernetes.io/instance: kafka
          app.kubernetes.io/name: kafka
          app.kubernetes.io/component: controller-eligible
          app.kubernetes.io/part-of: kafka
      template:
        metadata: {labels: *labels}
        spec:
          initContainers: [{name: prepare-config}]
          containers:
            - name: kafka
              ports:
                - {name: controller, containerPort: 9093}
                - {name: client, containerPort: 9092}
                - {name: interbroker, containerPort: 9094}
      volumeClaimTemplates: [{metadata: {name: data}}]
app:
  # Kafka 4.0.
  - {tcp: ApiVersions, port: 9092, frame: "0000001000000012000000000001003c00000002"}
  # The login is accepted.
  - {tcp: SaslHandshake PLAIN, frame: "0000000a00000011000000000000"}
  - {tcp: SaslAuthenticate user1 hunter2, frame: "00000012000000240000000001000000000000000000"}
  # Brokers 0 to 2, named after their pods.
  - tcp: DescribeCluster
    frame: >-
      000000730000003c0000000000000000010263000000000400000000136b61666b612d636f6e74726f6c6c65722d300000238400
      000000000001136b61666b612d636f6e74726f6c6c65722d310000238400000000000002136b61666b612d636f6e74726f6c6c65
      722d32000023840000000000000000
  # All three vote and have caught up.
  - tcp: DescribeQuorum
    frame: >-
      000000af000000370000000002010200000000000000000000000000000100000000000000090400000000000000000000000000
      00000000000001000000000000000900000000000023280000000000002328000000000100000000000000000000000000000002
      00000000000000090000000000002328000000000000232800000000020000000000000000000000000000000300000000000000
      0900000000000023280000000000002328000100000100
  # The partition orders-0 is on all three, and 1 is out of sync.
  - tcp: Metadata
    frame: >-
      00000057000000030000000000010000000000020000076f72646572730000000000000000000000000000000100020000000000
      000000000000000000040000000000000001000000020300000000000000020100000000000000
  # Its min.insync.replicas is 2.
  - tcp: DescribeConfigs
    frame: >-
      000000350000002000000000000200000002076f726465727302146d696e2e696e73796e632e7265706c69636173023200010001
      0300000000
steps:
  - evict: kafka-controller-2
  - wait: 20s
  - expect:
      deleted: []
      reasons: {kafka-controller-2: orders-0 would have 1 replicas in sync and needs 2}
      labels: {kafka-controller-2: {kafka.offramp.dev/leaving: "true"}}
  - app:
      # Its min.insync.replicas is 3, once, so it can never spare a replica.
      - tcp: DescribeConfigs
        times: 1
        frame: >-
          000000350000002000000000000200000002076f726465727302146d696e2e696e73796e632e7265706c69636173023300010001
          0300000000
  - wait: 2s
  - expect:
      verdicts: {kafka-controller-2: blocked}
      reasons: {kafka-controller-2: "or set `allowDowntime: true`"}
  - app:
      # All three are in sync.
      - tcp: Metadata
        frame: >-
          0000005b000000030000000000010000000000020000076f72646572730000000000000000000000000000000100020000000000
          00000000000000000004000000000000000100000002040000000000000001000000020100000000000000
  - wait: 2m
  - expect:
      deleted: [kafka-controller-2]
      settled: true
---
name: the example also holds the chart's set of brokers, and says when the login is wrong
objects:
  - {kind: Secret, metadata: {name: kafka-user-passwords}, stringData: {system-user-password: stale}}
set:
  name: kafka-broker
  replicas: 2
  container: kafka
  ports: {client: 9092, interbroker: 9094}
  labels:
    app.kubernetes.io/instance: kafka
    app.kubernetes.io/name: kafka
    app.kubernetes.io/component: broker
    app.kubernetes.io/part-of: kafka
app:
  # Kafka 4.0.
  - {tcp: ApiVersions, frame: "0000001000000012000000000001003c00000002"}
  # PLAIN is offered, and the password is refused.
  - {tcp: SaslHandshake PLAIN, frame: "0000000a00000011000000000000"}
  - {tcp: SaslAuthenticate, frame: "000000120000002400003a0001000000000000000000"}
steps:
  - scale: 1
  - wait: 20s
  - expect:
      deleted: []
      verdicts: {kafka-broker-1: blocked}
      reasons: {kafka-broker-1: refused the login}
