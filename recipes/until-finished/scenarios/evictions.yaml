# The model has no Jobs, so a set's pods stand in for theirs.
name: a running pod outlasts a drain, while one that is deleted goes at once
set: {name: build, replicas: 3, parallel: true, claims: none}
steps:
  - evict: build-0
  - evict: build-1
  - wait: 30m
  - expect:
      deleted: []
      reasons: {build-0: has not run to its end, build-1: has not run to its end}
  - delete: build-2
  - expect: {deleted: [build-2]}
---
name: a pod goes if it has started nothing, and stays between its init containers
set: {name: build, replicas: 2, parallel: true, claims: none}
objects:
  - kind: Pod
    metadata: {name: build-1}
    spec: {restartPolicy: Never, initContainers: [name: clone], containers: [name: build]}
    status:
      phase: Pending
      startTime: 2030-01-01T00:00:00Z
      initContainerStatuses: [{name: clone, state: {terminated: {exitCode: 0}}}]
      containerStatuses: [{name: build, state: {waiting: {reason: PodInitializing}}}]
steps:
  - pending: build-0
  - kill: build-0
  - evict: build-1
  - evict: build-0
  - wait: 1m
  - expect: {deleted: [build-0]}
---
name: with a plain sidecar, a pod goes once its working container has exited for good
overrides:
  settings: {container: build}
set: {name: build, replicas: 3, parallel: true, claims: none}
objects:
  - kind: Pod
    metadata: {name: build-0}
    spec: {restartPolicy: Never, containers: &containers [name: build, name: proxy]}
    status: &failed
      phase: Running
      containerStatuses:
        - {name: build, state: {terminated: {exitCode: 1, finishedAt: 2030-01-01T00:00:00Z}}}
        - {name: proxy, state: {running: {}}}
  - kind: Pod
    metadata: {name: build-1}
    spec: {restartPolicy: OnFailure, containers: *containers}
    status: *failed
  - kind: Pod
    metadata: {name: build-2}
    spec: {restartPolicy: Never, containers: *containers}
    status:
      phase: Running
      containerStatuses:
        - {name: build, state: {running: {}}}
        - {name: proxy, state: {terminated: {exitCode: 0}}}
steps:
  - evict: build-2
  - evict: build-1
  - evict: build-0
  - wait: 1m
  - expect: {deleted: [build-0]}
