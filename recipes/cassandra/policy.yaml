module: bundled:cassandra
selector:
  matchLabels: {app.kubernetes.io/name: cassandra}
