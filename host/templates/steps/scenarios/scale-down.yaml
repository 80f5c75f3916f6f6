name: a pod is paused, and stays until its jobs are done
set: {name: worker, replicas: 3}
app:
  - {http: POST /pause}
  - {http: GET /status, json: {jobs: 2}}
steps:
  - scale: 2
  - wait: 1m
  - expect:
      deleted: []
      calls: [worker-2 POST /pause]
      reasons: {worker-2: 2 jobs are still running}
  - app:
      - {http: GET /status, json: {jobs: 0}}
  - wait: 5s
  - expect:
      deleted: [worker-2]
      settled: true
