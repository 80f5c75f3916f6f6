module: bundled:finished-pods
selector:
  matchLabels: {app: batch}
settings:
  succeededAfter: 10m
  failedAfter: 24h
