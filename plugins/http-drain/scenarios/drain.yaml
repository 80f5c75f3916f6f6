name: a pod stays until it has drained, through a timeout and a host restart
objects:
  # kubectl get statefulset worker -o yaml, shortened.
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata:
      creationTimestamp: "2026-03-02T09:00:00Z"
      generation: 1
      name: worker
      namespace: jobs
      resourceVersion: "48213"
      uid: 3f6c1d52-8a0e-4b7f-9d21-5c4e8b7a6f03
    spec:
      persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Delete}
      podManagementPolicy: OrderedReady
      replicas: 2
      selector:
        matchLabels: {app: worker}
      serviceName: worker
      template:
        metadata:
          creationTimestamp: null
          labels: {app: worker}
        spec:
          containers:
            - image: worker:1.4
              name: worker
              ports: [{containerPort: 8080, protocol: TCP}]
      updateStrategy:
        rollingUpdate: {partition: 0}
        type: RollingUpdate
      volumeClaimTemplates:
        - metadata: {name: spool}
          spec:
            accessModes: [ReadWriteOnce]
            resources: {requests: {storage: 1Gi}}
    status:
      currentRevision: worker-6b7f9d8c54
      observedGeneration: 1
      readyReplicas: 2
      replicas: 2
      updateRevision: worker-6b7f9d8c54
app:
  - {http: POST /drain, containing: scale-down, status: 202}
  - {http: GET /drained, status: 503, body: 3 jobs left}
steps:
  - scale: 1
  - wait: 20s
  - expect:
      calls: [worker-1 POST /drain, worker-1 GET /drained]
      reasons: {worker-1: 3 jobs left}
  - app: [{http: GET /drained, fault: timeout}]
  - restartHost
  - wait: 20s
  - expect:
      deleted: []
      claims: [spool-worker-0, spool-worker-1]
      reasons: {worker-1: got no answer}
      noCalls: [POST /drain]
  - app: [{http: GET /drained}]
  - wait: 5s
  - expect:
      deleted: [worker-1]
      claims: [spool-worker-0]
      settled: true
---
name: a scale-down that is called off is undone
set: {name: worker, replicas: 3}
app:
  - {http: "* /drain"}
  - {http: GET /drained, status: 503}
steps:
  - scale: 2
  - wait: 10s
  - scale: 3
  - wait: 10s
  - expect:
      calls: [worker-2 POST /drain, worker-2 DELETE /drain]
      deleted: []
      settled: true
---
name: a rollout restores each replacement before it drains the next pod
set: {name: worker, replicas: 2}
app:
  - {http: "* /drain*"}
steps:
  - rollout: v2
  - wait: 30s
  - expect:
      calls: [worker-1 POST /drain, worker-1 DELETE /drain, worker-0 POST /drain, worker-0 DELETE /drain]
      deleted: [worker-1, worker-0]
      settled: true
---
name: an eviction waits for the budget
set: {name: worker, replicas: 3}
app:
  - {http: "* /drain*"}
steps:
  - unready: worker-2
  - evict: worker-0
  - wait: 1m
  - expect:
      deleted: []
      noCalls: [POST /drain]
  - ready: worker-2
  - wait: 30s
  - expect:
      calls: [worker-0 POST /drain]
      deleted: [worker-0]
