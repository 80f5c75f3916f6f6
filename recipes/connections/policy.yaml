module: bundled:connections
selector:
  matchLabels: {app: web}
