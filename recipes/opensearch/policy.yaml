module: bundled:opensearch
selector:
  matchLabels: {app.kubernetes.io/name: opensearch}
