module: bundled:wait
selector:
  matchLabels: {app: web}
