name: a pod goes 30 s after it has left its Service
deployment: {name: web, replicas: 2}
steps:
  - evict: web-0
  - wait: 29s
  - expect:
      deleted: []
      labels: {web-0: {app: offramp-out-of-service}, web-1: {app: web}}
      reasons: {web-0: waiting 30s for its clients}
  - wait: 6s
  - expect: {deleted: [web-0], pods: [web-1, web-2], settled: true}
---
name: the old pods of a rollout wait side by side
overrides:
  settings: {for: 60s}
deployment: {name: web, replicas: 5}
steps:
  - rollout: v2
  - wait: 59s
  - expect: {deleted: []}
  - wait: 2s
  - expect: {pods: [web-5, web-6, web-7, web-8, web-9], settled: true}
---
name: a pod whose replacement does not serve still takes the budget
deployment: {name: web, replicas: 3}
steps:
  - pending: web-3
  - evict: web-0
  - evict: web-1
  - wait: 10m
  - expect: {deleted: [web-0], labels: {web-1: {app: web}}, reasons: {web-1: waiting for the budget}}
---
name: a scale-down that is called off puts the pod back
deployment: {name: web, replicas: 2}
steps:
  - scale: 1
  - wait: 10s
  - expect: {labels: {web-1: {app: offramp-out-of-service}}}
  - pending: web-2
  - scale: 2
  - wait: 1m
  - expect: {pods: [web-0, web-1], labels: {web-1: {app: web}}, settled: true}
---
name: a StatefulSet's pod stays in a Service that selects just what the set does, and still waits
set: {name: web, replicas: 2}
steps:
  - scale: 1
  - wait: 29s
  - expect: {deleted: [], labels: {web-1: {app: web}}, reasons: {web-1: it cannot leave the Service web}}
  - wait: 2s
  - expect: {deleted: [web-1]}
