# One of two racks, in the shape that the operator gives it.
name: the example guards a rack of the operator's cluster
objects:
  - {kind: Secret, metadata: {name: auth-secret}, stringData: {password: hunter2}}
  - kind: StatefulSet
    apiVersion: apps/v1
    metadata: {name: aerocluster-1}
    spec:
      replicas: 2
      serviceName: aerocluster
      podManagementPolicy: Parallel
      updateStrategy: {type: OnDelete}
      selector:
        matchLabels: &labels {app: aerospike-cluster, aerospike.com/cr: aerocluster, aerospike.com/rack-id: "1"}
      template:
        metadata: {labels: *labels}
        spec:
          initContainers: [{name: aerospike-init}]
          containers: [{name: aerospike-server, ports: [{name: service, containerPort: 3000}]}]
      volumeClaimTemplates: [{metadata: {name: workdir}}]
app:
  - {tcp: admin, frame: "0202 ############", body: "\0\0"}
  - tcp: "statistics"
    frame: "0201 ############"
    body: "statistics\tcluster_size=4;cluster_key=C4;migrate_allowed=true;migrate_partitions_remaining=12\n"
  - tcp: "cluster-stable:size=4;ignore-migrations=false"
    frame: "0201 ############"
    body: "cluster-stable:size=4;ignore-migrations=false\tC4\n"
  - {tcp: namespaces, frame: "0201 ############", body: "namespaces\ttest\n"}
  - {tcp: namespace/test, frame: "0201 ############", body: "namespace/test\treplication-factor=2;storage-engine=device\n"}
steps:
  # The operator restarts a pod by deleting it.
  - delete: aerocluster-1-1
  - wait: 1m
  - expect:
      deleted: []
      calls: [admin]
      reasons: {aerocluster-1-1: 12 partitions left}
  - app:
      - tcp: "statistics"
        frame: "0201 ############"
        body: "statistics\tcluster_size=4;cluster_key=C4;migrate_allowed=true;migrate_partitions_remaining=0\n"
  - wait: 30s
  - expect:
      deleted: [aerocluster-1-1]
      settled: true
---
name: the example leaves crashed pods to restart, since their only claim may be the work directory's
objects:
  - {kind: Secret, metadata: {name: auth-secret}, stringData: {password: hunter2}}
set: {name: aerocluster-1, replicas: 2, container: aerospike-server, parallel: true}
app:
  - {tcp: "*", fault: refused}
steps:
  - crash: aerocluster-1-0
  - crash: aerocluster-1-1
  - wait: 10m
  - expect:
      deleted: []
      reasons: {aerocluster-1-1: it is left to restart with its data}
