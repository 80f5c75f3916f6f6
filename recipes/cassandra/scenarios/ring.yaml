name: a scale-down waits for the ring, decommissions once, and waits for the streams
set: {name: cassandra, replicas: 4}
app:
  - {exec: nodetool netstats, after: nodetool decommission, body: "Mode: LEAVING\nUnbootstrap 5c1e\n"}
  - {exec: nodetool netstats, body: "Mode: NORMAL\nNot sending any streams.\n"}
  - {exec: nodetool status, body: "Datacenter: dc1\nUN  10.0.0.10  1 GiB\nDN  10.0.0.11  1 GiB\n"}
  - {exec: nodetool decommission, fault: timeout}
steps:
  - scale: 3
  - wait: 1m
  - expect:
      reasons: {cassandra-3: every node to be up}
      noCalls: [decommission]
  - app: [{exec: nodetool status, body: "Datacenter: dc1\nUN  10.0.0.10  1 GiB\nUN  10.0.0.11  1 GiB\n"}]
  - wait: 20s
  - expect: {calls: [cassandra-3 exec nodetool decommission]}
  - wait: 10m
  - expect:
      deleted: []
      reasons: {cassandra-3: "Mode: LEAVING"}
      noCalls: [decommission]
  - app: [{exec: nodetool netstats, body: "Mode: DECOMMISSIONED\n"}]
  - wait: 10s
  - expect: {deleted: [cassandra-3], noCalls: [decommission, drain], settled: true}
---
name: a decommission that is refused holds the pod, and says why
set: {name: cassandra, replicas: 3}
app:
  - {exec: nodetool netstats, body: "Mode: NORMAL\n"}
  - {exec: nodetool status, body: "Datacenter: dc1\nUN  10.0.0.10  1 GiB\n"}
  - {exec: nodetool decommission, status: 1, body: Not enough live nodes to maintain replication factor}
steps:
  - scale: 2
  - wait: 1m
  - expect: {deleted: [], reasons: {cassandra-2: Not enough live nodes}}
---
name: a restart drains the node, and the next waits until it is back
set: {name: cassandra, replicas: 2}
app:
  - {exec: nodetool netstats, pod: cassandra-1, after: cassandra-1 exec nodetool drain, times: 1, body: "Mode: DRAINED\n"}
  - {exec: nodetool netstats, pod: cassandra-1, after: cassandra-1 exec nodetool drain, body: "Mode: STARTING\n"}
  - {exec: nodetool netstats, body: "Mode: NORMAL\n"}
  - {exec: nodetool status, body: "Datacenter: dc1\nUN  10.0.0.10  1 GiB\n"}
  - {exec: nodetool drain}
steps:
  - rollout: v2
  - wait: 1m
  - expect:
      deleted: [cassandra-1]
      noCalls: [decommission, stopdaemon, cassandra-0 exec]
  - app: [{exec: nodetool netstats, pod: cassandra-1, body: "Mode: NORMAL\n"}]
  - wait: 15s
  - expect: {calls: [cassandra-0 exec nodetool drain]}
---
name: a drained node that is to stay is restarted
set: {name: cassandra, replicas: 2}
app:
  - {exec: nodetool netstats, after: nodetool drain, body: "Mode: DRAINING\n"}
  - {exec: nodetool netstats, body: "Mode: NORMAL\n"}
  - {exec: nodetool status, body: "Datacenter: dc1\nUN  10.0.0.10  1 GiB\n"}
  - {exec: nodetool drain}
  - {exec: nodetool stopdaemon}
steps:
  - evict: cassandra-0
  - wait: 10s
  - stopEvicting: cassandra-0
  - app:
      - {exec: nodetool netstats, after: nodetool stopdaemon, body: "Mode: NORMAL\n"}
      - {exec: nodetool netstats, body: "Mode: DRAINED\n"}
  - wait: 12m
  - expect: {deleted: [], calls: [nodetool drain, nodetool stopdaemon], settled: true}
---
name: scaling to zero with the claims kept stops every node
set: {name: cassandra, replicas: 3}
app:
  - {exec: nodetool netstats, pod: cassandra-2, after: cassandra-2 exec nodetool drain, body: "Mode: DRAINED\n"}
  - {exec: nodetool netstats, body: "Mode: NORMAL\n"}
  - {exec: nodetool status, after: cassandra-2 exec nodetool drain, body: "Datacenter: dc1\nUN  10.0.0.10  1 GiB\nUN  10.0.0.11  1 GiB\nDN  10.0.0.12  1 GiB\n"}
  - {exec: nodetool status, body: "Datacenter: dc1\nUN  10.0.0.10  1 GiB\nUN  10.0.0.11  1 GiB\nUN  10.0.0.12  1 GiB\n"}
  - {exec: nodetool drain}
steps:
  - scale: 0
  - wait: 10m
  - expect: {deleted: [cassandra-2, cassandra-1, cassandra-0]}
---
name: a decommission that failed part-way is tried again, and a restart undoes it
set: {name: cassandra, replicas: 4}
app:
  - {exec: nodetool netstats, after: nodetool stopdaemon, body: "Mode: NORMAL\n"}
  - {exec: nodetool netstats, body: "Mode: DECOMMISSION_FAILED\n"}
  - {exec: nodetool status, body: "Datacenter: dc1\nUN  10.0.0.10  1 GiB\nUL  10.0.0.13  1 GiB\n"}
  - {exec: nodetool decommission, fault: timeout}
  - {exec: nodetool stopdaemon}
steps:
  - scale: 3
  - wait: 1m
  - expect: {deleted: [], calls: [nodetool decommission]}
  - scale: 4
  - wait: 1m
  - expect: {calls: [nodetool stopdaemon], settled: true}
---
name: a node with no claim hands its data over before a restart too
set: {name: cassandra, replicas: 3, claims: none}
app:
  - {exec: nodetool netstats, after: nodetool decommission, body: "Mode: LEAVING\n"}
  - {exec: nodetool netstats, body: "Mode: NORMAL\n"}
  - {exec: nodetool status, body: "Datacenter: dc1\nUN  10.0.0.10  1 GiB\n"}
  - {exec: nodetool decommission, fault: timeout}
steps:
  - evict: cassandra-0
  - wait: 1m
  - expect: {deleted: [], calls: [nodetool decommission], noCalls: [drain]}
---
name: a node whose decommission failed before the ring heard of it needs no restart, and is drained for its next one
set: {name: cassandra, replicas: 4}
app:
  - {exec: nodetool netstats, after: nodetool drain, body: "Mode: DRAINED\n"}
  - {exec: nodetool netstats, body: "Mode: DECOMMISSION_FAILED\n"}
  - {exec: nodetool status, body: "Datacenter: dc1\nUN  10.0.0.10  1 GiB\nUN  10.0.0.13  1 GiB\n"}
  - {exec: nodetool decommission, status: 1, body: Not enough live nodes}
  - {exec: nodetool drain}
  - {exec: nodetool stopdaemon}
steps:
  - scale: 3
  - wait: 1m
  - scale: 4
  - wait: 1m
  - expect: {deleted: [], noCalls: [nodetool stopdaemon], settled: true}
  - evict: cassandra-3
  - wait: 10s
  - expect: {calls: [nodetool drain], deleted: [cassandra-3]}
