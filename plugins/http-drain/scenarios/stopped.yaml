name: with no claims, a replacement that cannot start does not hold a scale-down
set: {name: worker, replicas: 3, claims: none}
app:
  - {http: "* /drain*"}
steps:
  - pending: worker-2
  - evict: worker-2
  - wait: 30s
  - expect: {deleted: [worker-2]}
  - scale: 2
  - wait: 30s
  - expect:
      pods: [worker-0, worker-1]
      settled: true
---
name: on a used volume, it does
set: {name: worker, replicas: 3}
app:
  - {http: "* /drain*"}
steps:
  - pending: worker-2
  - evict: worker-2
  - wait: 30s
  - scale: 2
  - wait: 5m
  - expect:
      pods: [worker-0, worker-1, worker-2]
      verdicts: {worker-2: wait}
---
name: a corrected template reaches a pod in which only a native sidecar runs
set: {name: worker, replicas: 1}
objects:
  - apiVersion: v1
    kind: Pod
    metadata: {name: worker-0}
    spec:
      nodeName: node
      initContainers: [{name: proxy, image: proxy, restartPolicy: Always}]
      containers: [{name: worker, image: missing}]
    status:
      phase: Pending
      podIP: 10.0.0.10
      initContainerStatuses:
        - {name: proxy, image: proxy, imageID: "", ready: true, restartCount: 0, state: {running: {}}}
      containerStatuses:
        - {name: worker, image: missing, imageID: "", ready: false, restartCount: 0,
           state: {waiting: {reason: ImagePullBackOff}}}
app:
  - {http: DELETE /drain}
  - {http: "*", fault: refused}
steps:
  - rollout: v2
  - wait: 30s
  - expect:
      deleted: [worker-0]
      settled: true
---
name: an ordinary second container may be the app, so it holds the pod
set: {name: worker, replicas: 1}
objects:
  - apiVersion: v1
    kind: Pod
    metadata: {name: worker-0}
    spec:
      nodeName: node
      containers: [{name: worker, image: missing}, {name: logs, image: logs}]
    status:
      phase: Pending
      podIP: 10.0.0.10
      containerStatuses:
        - {name: logs, image: logs, imageID: "", ready: true, restartCount: 0, state: {running: {}}}
        - {name: worker, image: missing, imageID: "", ready: false, restartCount: 0,
           state: {waiting: {reason: ImagePullBackOff}}}
app:
  - {http: "*", fault: refused}
steps:
  - rollout: v2
  - wait: 5m
  - expect:
      deleted: []
      verdicts: {worker-0: wait}
---
name: it does not once the app's container is named
overrides:
  settings: {port: 8080, container: worker, ready: {path: /drained}}
set: {name: worker, replicas: 1}
objects:
  - apiVersion: v1
    kind: Pod
    metadata: {name: worker-0}
    spec:
      nodeName: node
      containers: [{name: worker, image: missing}, {name: logs, image: logs}]
    status:
      phase: Pending
      podIP: 10.0.0.10
      containerStatuses:
        - {name: logs, image: logs, imageID: "", ready: true, restartCount: 0, state: {running: {}}}
        - {name: worker, image: missing, imageID: "", ready: false, restartCount: 0,
           state: {waiting: {reason: ImagePullBackOff}}}
steps:
  - rollout: v2
  - wait: 30s
  - expect:
      deleted: [worker-0]
      settled: true
---
name: with no claims, a pod that crashes in mid-drain restarts and finishes
set: {name: worker, replicas: 2, claims: none}
app:
  - {http: "* /drain"}
  - {http: GET /drained, status: 503, body: 7 shards left}
steps:
  - scale: 1
  - wait: 10s
  - crash: worker-1
  - wait: 1h
  - expect:
      deleted: []
      reasons: {worker-1: waiting for it to restart}
  - ready: worker-1
  - wait: 10s
  - expect:
      calls: [POST /drain]
      reasons: {worker-1: 7 shards left}
  - app: [{http: GET /drained}]
  - wait: 10s
  - expect: {deleted: [worker-1], settled: true}
---
name: with no claims, a corrected template reaches a pod that keeps crashing
set: {name: worker, replicas: 1, claims: none}
app:
  - {http: "* /drain*"}
steps:
  - crash: worker-0
  - rollout: v2
  - wait: 10s
  - expect: {deleted: []}
  - crash: worker-0
  - crash: worker-0
  - wait: 30s
  - expect: {deleted: [worker-0], settled: true}
