name: a rollout takes the primary last, and only once every pod follows another
set: {name: store, replicas: 3, container: valkey}
app:
  - exec: sh look
    pod: store-2
    json:
      self: &primary
        ip: 10.0.0.12
        role: [master, 9, []]
        primary: &old {ip: store-2.svc, flags: master, num-other-sentinels: "2", quorum: "2"}
        replicas: [{flags: slave, slave-priority: "100"}]
      peers: [&replica {<<: *primary, ip: 10.0.0.10, role: [slave, store-2.svc, 6379, connected, 9]}, *replica]
  - {exec: sh look, json: {self: *replica, peers: [*replica, *primary]}}
  - {exec: sh hand-over, body: OK}
steps:
  - rollout: v2
  - wait: 1m
  - expect: {deleted: [store-1, store-0], calls: [store-2 exec * sh hand-over], reasons: {store-2: handing over}}
  - app:
      - exec: sh look
        json:
          self: &follower {<<: *replica, role: [slave, store-0.svc, 6379, connected, 9], primary: &new {<<: *old, ip: store-0.svc}}
          peers: [&heir {<<: *primary, ip: 10.0.0.10, primary: *new}, {<<: *replica, primary: *new}]
  - wait: 1m
  - expect: {deleted: [store-1, store-0], noCalls: [sh hand-over]}
  - app: [{exec: sh look, json: {self: *follower, peers: [*heir, *follower]}}]
  - wait: 1m
  - expect: {deleted: [store-1, store-0, store-2], settled: true}
---
name: a pod stays while the others are not sound, or cannot be asked
set: {name: store, replicas: 3, container: valkey}
app:
  - exec: sh look
    json:
      self: &replica
        ip: 10.0.0.10
        role: [slave, store-2.svc, 6379, connected, 9]
        primary: &watched {ip: store-2.svc, flags: master, num-other-sentinels: "2", quorum: "2"}
        replicas: []
      peers: [&primary {<<: *replica, role: [master, 9, []]}, {<<: *replica, role: [slave, store-2.svc, 6379, sync, -1]}]
steps:
  - evict: store-0
  - wait: 1m
  - expect: {deleted: [], reasons: {store-0: every replica is connected}}
  - app: [{exec: sh look, json: {self: *replica, peers: [*primary, {<<: *replica, primary: {<<: *watched, flags: "s_down,master"}}]}}]
  - wait: 1m
  - expect: {deleted: [], reasons: {store-0: names one primary}}
  - app: [{exec: sh look, json: {self: {<<: *replica, primary: {<<: *watched, num-other-sentinels: "4"}}, peers: [*primary, *replica]}}]
  - wait: 1m
  - expect: {deleted: [], reasons: {store-0: SENTINEL RESET}}
  - app: [{exec: sh look, status: 1, body: Connection refused}]
  - wait: 1m
  - expect: {deleted: [], reasons: {store-0: Connection refused}}
---
name: a primary with no heir stays, and one whose handover was cut short is made a replica
set: {name: store, replicas: 2, container: valkey}
app:
  - exec: sh look
    json:
      self: &primary
        ip: 10.0.0.11
        role: [master, 9, []]
        primary: &watched {ip: store-1.svc, flags: master, num-other-sentinels: "1", quorum: "2"}
        replicas: [{flags: slave, slave-priority: "0"}]
      peers: [{<<: *primary, ip: 10.0.0.10, role: [slave, store-1.svc, 6379, connected, 9]}]
  - {exec: sh follow}
  - {exec: sh resume}
steps:
  - scale: 1
  - wait: 1m
  - expect: {deleted: [], noCalls: [sh hand-over], reasons: {store-1: no replica can take over}}
  - scale: 2
  - wait: 1m
  - expect: {calls: [sh resume], settled: true}
  - app:
      - exec: sh look
        json:
          self: &deposed {<<: *primary, primary: {<<: *watched, ip: store-0.svc}}
          peers: [{<<: *deposed, ip: 10.0.0.10}]
  - scale: 1
  - wait: 1m
  - expect: {deleted: [], calls: [store-1 exec * sh follow], noCalls: [sh hand-over]}
---
name: a scale-down keeps the quorum, and the Sentinels forget the pod once it has gone
set: {name: store, replicas: 4, container: valkey}
app:
  - exec: sh look
    json:
      self: &replica
        ip: 10.0.0.13
        role: [slave, store-0.svc, 6379, connected, 9]
        primary: {ip: store-0.svc, flags: master, num-other-sentinels: "3", quorum: "3"}
        replicas: []
      peers: [{<<: *replica, role: [master, 9, []]}, *replica, *replica]
  - {exec: sh forget}
steps:
  - scale: 2
  - wait: 1m
  - expect: {deleted: [], noCalls: [sh forget], reasons: {store-3: the quorum of 3}}
  - scale: 3
  - wait: 1m
  - expect: {deleted: [store-3], calls: [sh forget * 10.0.0.10 10.0.0.11 10.0.0.12], settled: true}
---
name: a server that has crashed may restart with its data
set: {name: store, replicas: 3, container: valkey}
app:
  - {exec: sh look, fault: refused}
steps:
  - crash: store-1
  - evict: store-1
  - wait: 1m
  - expect: {deleted: [store-1]}
