module: bundled:http-drain
selector:
  matchLabels: {app: worker}
settings:
  port: 8080
  prepare: {method: POST, path: /drain}
  ready: {path: /drained}
  restore: {method: DELETE, path: /drain}
allow:
  ports: [8080]
