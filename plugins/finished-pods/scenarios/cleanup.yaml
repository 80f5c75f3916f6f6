name: a succeeded pod goes after 10 minutes, and a failed one after a day
objects:
  # kubectl get pods -o yaml, shortened. The clock starts at the latest time in it.
  - apiVersion: v1
    kind: List
    items:
      - apiVersion: v1
        kind: Pod
        metadata:
          creationTimestamp: "2026-03-02T09:00:00Z"
          labels: {app: batch, batch.kubernetes.io/job-name: report}
          name: report-7xk2p
          namespace: nightly
          resourceVersion: "48213"
          uid: 0b7c2f0e-5d0b-4c53-9a43-6f1d3f0c8a11
        spec:
          containers: [{image: "report:1.4", name: main}]
          nodeName: node-a
          restartPolicy: Never
        status:
          containerStatuses:
            - image: report:1.4
              name: main
              ready: false
              restartCount: 0
              state:
                terminated: {exitCode: 0, finishedAt: "2026-03-02T09:30:00Z", reason: Completed}
          phase: Succeeded
      - apiVersion: v1
        kind: Pod
        metadata:
          creationTimestamp: "2026-03-02T09:00:00Z"
          labels: {app: batch, batch.kubernetes.io/job-name: import}
          name: import-q9d4w
          namespace: nightly
          resourceVersion: "48215"
          uid: 6e1a9c34-2f77-4b0e-8c5d-1b9e7a2d4f60
        spec:
          containers: [{image: "import:2.0", name: main}]
          nodeName: node-b
          restartPolicy: Never
        status:
          containerStatuses:
            - image: import:2.0
              name: main
              ready: false
              restartCount: 0
              state:
                terminated: {exitCode: 1, finishedAt: "2026-03-02T09:30:00Z", reason: Error}
          phase: Failed
    metadata:
      resourceVersion: ""
steps:
  - wait: 9m59s
  - expect: {deleted: []}
  - wait: 1s
  - expect: {deleted: [report-7xk2p]}
  - wait: 23h49m
  - expect: {pods: [import-q9d4w]}
  - wait: 1m
  - expect:
      pods: []
      reasons: {import-q9d4w: it failed}
---
name: running pods, other apps' pods and phases with no setting are kept
overrides:
  settings: {succeededAfter: 10m}
objects:
  - {kind: Pod, metadata: {name: running, labels: {app: batch}}, status: {phase: Running}}
  - {kind: Pod, metadata: {name: failed, labels: {app: batch}}, status: {phase: Failed}}
  - {kind: Pod, metadata: {name: other, labels: {app: web}}, status: {phase: Succeeded}}
  - {kind: Pod, metadata: {name: succeeded, labels: {app: batch}}, status: {phase: Succeeded}}
steps:
  - wait: 30d
  - expect: {pods: [running, failed, other]}
