module: bundled:cassandra
selector:
  matchLabels: {app: cassandra}
