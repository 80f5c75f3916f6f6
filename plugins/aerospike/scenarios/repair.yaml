# aerospike-operator #12 and #13: one pod in Error made the cluster look short, so healthy pods were
# killed in a loop.
name: only the pod in Error is replaced, though its healthy peers see a short cluster
overrides:
  settings: {} # one set, no login
set: {name: aerospike, replicas: 3, container: aerospike-server}
app:
  - tcp: statistics
    frame: "0201 ############"
    body: "statistics\tcluster_size=2;cluster_key=A2;migrate_allowed=true;migrate_partitions_remaining=0\n"
steps:
  - pending: aerospike-2
  - apply:
      # kubectl get pod aerospike-2 -o yaml, shortened. The exporter keeps its phase at Running.
      - apiVersion: v1
        kind: Pod
        metadata:
          creationTimestamp: "2026-03-02T08:00:00Z"
          name: aerospike-2
        spec:
          containers: [{name: aerospike-server}, {name: asprom}]
          nodeName: node-c
          restartPolicy: Never
        status:
          conditions: [{lastTransitionTime: "2026-03-02T09:00:00Z", status: "False", type: Ready}]
          containerStatuses:
            - name: aerospike-server
              ready: false
              state: {terminated: {exitCode: 137, finishedAt: "2026-03-02T09:00:00Z", reason: Error}}
            - name: asprom
              ready: true
              state: {running: {startedAt: "2026-03-02T08:00:05Z"}}
          phase: Running
  - wait: 5m
  - expect:
      deleted: [aerospike-2]
      settled: false
  - app:
      - tcp: statistics
        frame: "0201 ############"
        body: "statistics\tcluster_size=3;cluster_key=A3;migrate_allowed=true;migrate_partitions_remaining=0\n"
  - ready: aerospike-2
  - wait: 5m
  - expect:
      deleted: [aerospike-2]
      settled: true
---
name: a node that has split off is replaced, once it has had time to rejoin
overrides:
  settings: {} # one set, no login
set: {name: aerospike, replicas: 3, container: aerospike-server}
app:
  - tcp: statistics
    pod: aerospike-1
    frame: "0201 ############"
    body: "statistics\tcluster_size=1;cluster_key=B1;migrate_allowed=true;migrate_partitions_remaining=0;time_since_rebalance=5\n"
  - tcp: statistics
    frame: "0201 ############"
    body: "statistics\tcluster_size=2;cluster_key=A2;migrate_allowed=true;migrate_partitions_remaining=0;time_since_rebalance=300\n"
  - tcp: "cluster-stable:size=2;ignore-migrations=false"
    frame: "0201 ############"
    body: "cluster-stable:size=2;ignore-migrations=false\tA2\n"
  - {tcp: namespaces, frame: "0201 ############", body: "namespaces\ttest\n"}
  - {tcp: namespace/test, frame: "0201 ############", body: "namespace/test\treplication-factor=2;storage-engine=device\n"}
steps:
  - wait: 1m
  - expect: {deleted: []}
  - app:
      - tcp: statistics
        pod: aerospike-1
        frame: "0201 ############"
        body: "statistics\tcluster_size=1;cluster_key=B1;migrate_allowed=true;migrate_partitions_remaining=0;time_since_rebalance=300\n"
  - wait: 1m
  - expect: {deleted: [aerospike-1]}
---
name: with no claims, crashed pods keep their data until a rollout replaces them
overrides:
  settings: {} # one set, no login
set: {name: aerospike, replicas: 3, container: aerospike-server, claims: none, parallel: true}
app:
  - {tcp: "*", fault: refused}
steps:
  - crash: aerospike-2
  - crash: aerospike-1
  - crash: aerospike-0
  - wait: 10m
  - expect:
      deleted: []
      reasons: {aerospike-2: it is left to restart with its data}
  - app:
      - tcp: statistics
        frame: "0201 ############"
        body: "statistics\tcluster_size=2;cluster_key=A2;migrate_allowed=true;migrate_partitions_remaining=0\n"
      - tcp: cluster-stable
        frame: "0201 ############"
        body: "cluster-stable:size=2;ignore-migrations=false\tA2\n"
      - {tcp: namespaces, frame: "0201 ############", body: "namespaces\ttest\n"}
      - {tcp: namespace/test, frame: "0201 ############", body: "namespace/test\treplication-factor=2\n"}
  - rollout: v2
  - wait: 1m
  - expect:
      deleted: [aerospike-2, aerospike-0, aerospike-1]
