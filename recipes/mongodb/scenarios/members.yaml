name: a rollout takes the primary last, and only once it has stepped down
set: {name: mongodb, replicas: 3}
app:
  - exec: " look"
    pod: mongodb-2
    json: &leading
      - {name: mongodb-0.svc, state: SECONDARY, self: false, sound: true, votes: 1, priority: 1, arbiterOnly: false}
      - {name: mongodb-1.svc, state: SECONDARY, self: false, sound: true, votes: 1, priority: 1, arbiterOnly: false}
      - {name: mongodb-2.svc, state: PRIMARY, self: true, sound: true, votes: 1, priority: 5, arbiterOnly: false}
  - {exec: " step-down", json: *leading}
  - exec: mongosh
    pod: mongodb-0
    json:
      - &self {name: $POD.svc, state: SECONDARY, self: true, sound: true, votes: 1, priority: 1, arbiterOnly: false}
      - &one {name: mongodb-1.svc, state: SECONDARY, self: false, sound: true, votes: 1, priority: 1, arbiterOnly: false}
      - &two {name: mongodb-2.svc, state: PRIMARY, self: false, sound: true, votes: 1, priority: 5, arbiterOnly: false}
  - exec: mongosh
    json: [&zero {<<: *one, name: mongodb-0.svc}, *self, *two]
steps:
  - rollout: v2
  - wait: 1m
  - expect: {deleted: [mongodb-1, mongodb-0], reasons: {mongodb-2: stepping down}}
  - app: [{exec: mongosh, json: [{<<: *zero, state: PRIMARY}, *one, *self]}]
  - wait: 1m
  - expect: {deleted: [mongodb-1, mongodb-0, mongodb-2], settled: true}
---
name: a member stays while the set needs it, lacks a member, or cannot be asked
set: {name: mongodb, replicas: 3}
app:
  - exec: mongosh
    json:
      - &self {name: mongodb-0.svc, state: SECONDARY, self: true, sound: true, votes: 1, priority: 1, arbiterOnly: false}
      - &one {<<: *self, name: mongodb-1.svc, state: PRIMARY, self: false}
      - &two {<<: *self, name: mongodb-2.svc, self: false, sound: false}
steps:
  - evict: mongodb-0
  - wait: 1m
  - expect: {deleted: [], reasons: {mongodb-0: waiting for mongodb-2 to catch up}}
  - app: [{exec: mongosh, json: [*self, *one]}]
  - wait: 1m
  - expect: {deleted: [], reasons: {mongodb-0: mongodb-2 is no member}}
  - app: [{exec: mongosh, json: [*self, {<<: *one, state: SECONDARY}, *two]}]
  - wait: 1m
  - expect: {deleted: [], reasons: {mongodb-0: elect a primary}}
  - app:
      - exec: mongosh
        json: [{<<: *self, state: PRIMARY}, {<<: *one, state: SECONDARY, priority: 0}, {<<: *two, sound: true, priority: 0}]
  - wait: 1m
  - expect: {deleted: [], noCalls: [" step-down"], reasons: {mongodb-0: no secondary can take over}}
  - app: [{exec: mongosh, status: 1, body: Authentication failed}]
  - wait: 1m
  - expect: {deleted: [], reasons: {mongodb-0: Authentication failed}}
---
name: with an arbiter, one of two servers may restart, but may not be scaled away while it is a member
set: {name: mongodb, replicas: 2}
app:
  - exec: mongosh
    json:
      - &self {name: mongodb-1.svc, state: SECONDARY, self: true, sound: true, votes: 1, priority: 1, arbiterOnly: false}
      - {<<: *self, name: mongodb-0.svc, state: PRIMARY, self: false}
      - {<<: *self, name: mongodb-arbiter-0.svc, state: ARBITER, self: false, priority: 0, arbiterOnly: true}
steps:
  - evict: mongodb-1
  - wait: 1m
  - expect: {deleted: [mongodb-1], settled: true}
  - scale: 1
  - wait: 1m
  - expect: {deleted: [mongodb-1], reasons: {mongodb-1: rs.remove()}}
  - app: [{exec: mongosh, json: []}]
  - wait: 1m
  - expect: {deleted: [mongodb-1, mongodb-1], settled: true}
---
name: a member is taken out only once its pod has gone
set: {name: mongodb, replicas: 3, claims: deleted}
app:
  - exec: mongosh
    json:
      - &self {name: mongodb-2.svc, state: SECONDARY, self: true, sound: true, votes: 1, priority: 1, arbiterOnly: false}
      - {<<: *self, name: mongodb-0.svc, state: PRIMARY, self: false}
      - {<<: *self, name: mongodb-1.svc, self: false}
steps:
  - scale: 2
  - wait: 1m
  - expect: {deleted: [mongodb-2], calls: [mongodb-0 exec * remove mongodb-2], settled: true}
---
name: a primary that crashes while it waits is not held by what it last said
set: {name: mongodb, replicas: 2}
app:
  - exec: mongosh
    json:
      - &self {name: mongodb-0.svc, state: PRIMARY, self: true, sound: true, votes: 1, priority: 1, arbiterOnly: false}
      - {<<: *self, name: mongodb-1.svc, state: SECONDARY, self: false, priority: 0}
steps:
  - delete: mongodb-0
  - wait: 1m
  - expect: {deleted: []}
  - crash: mongodb-0
  - wait: 10m
  - expect: {deleted: [mongodb-0]}
---
name: a removed member that comes back with its volume is added again, and no other pod goes until it has caught up
set: {name: mongodb, replicas: 2}
app:
  - {exec: mongosh, pod: mongodb-2, after: add mongodb-2, json: [&new {name: mongodb-2.svc, state: RECOVERING, self: true, sound: false, votes: 1, priority: 1, arbiterOnly: false}]}
  - {exec: mongosh, json: []}
steps:
  - scale: 3
  - evict: mongodb-1
  - wait: 1m
  - expect:
      calls: [mongodb-0 exec * add mongodb-2]
      reasons: {mongodb-2: waiting for mongodb-2 to catch up, mongodb-1: waiting for the budget}
  - app:
      - {exec: mongosh, pod: mongodb-2, json: [{<<: *new, state: SECONDARY, sound: true}]}
      - {exec: mongosh, json: []}
  - wait: 1m
  - expect: {verdicts: {mongodb-2: done}, noCalls: [add mongodb-2], deleted: [mongodb-1]}
