module: bundled:haproxy
selector:
  matchLabels: {app.kubernetes.io/name: haproxy}
deployments: replace-first
