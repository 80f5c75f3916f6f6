module: bundled:http-drain
selector:
  matchLabels: {app: worker}
settings:
  port: 8080
  prepare: {method: GET, path: /drain}
  ready: {path: /drained}
allow:
  ports: [8080]
