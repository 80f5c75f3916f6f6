module: bundled:steps
selector:
  matchLabels:
    app: worker
allow:
  ports: [admin]
settings:
  prepare:
    - http: {port: admin, path: /drained, statuses: [200, 404, 503]}
      until: response.status == 200
      reason: /drained still answers ${response.status}
