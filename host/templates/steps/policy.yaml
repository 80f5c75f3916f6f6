module: bundled:steps
selector:
  matchLabels: {app: "$NAME"}
allow:
  ports: [8080]                # nothing else is reachable
settings:
  prepare:                     # before a pod goes
    - http: {method: POST, port: 8080, path: /pause}
    - http: {port: 8080, path: /status}
      until: response.json.jobs == 0
      reason: ${response.json.jobs} jobs are still running
  restore:                     # if it stays after all, or on its replacement
    - http: {method: POST, port: 8080, path: /resume}
