name: a pod goes once it has finished and is annotated
objects:
  - apiVersion: v1
    kind: Pod
    metadata: {name: succeeded, labels: {app: batch}, annotations: {example.dev/done: "true"}}
    status: {phase: Succeeded}
  - apiVersion: v1
    kind: Pod
    metadata: {name: running, labels: {app: batch}, annotations: {example.dev/done: "true"}}
    status: {phase: Running}
  - apiVersion: v1
    kind: Pod
    metadata: {name: unmarked, labels: {app: batch}}
    status: {phase: Failed}
steps:
  - wait: 1h
  - expect:
      deleted: [succeeded]
      reasons: {succeeded: is annotated example.dev/done}
  - apply:
      - apiVersion: v1
        kind: Pod
        metadata: {name: unmarked, labels: {app: batch}, annotations: {example.dev/done: "true"}}
        status: {phase: Failed}
  - wait: 1m
  - expect:
      deleted: [succeeded, unmarked]
      pods: [running]
