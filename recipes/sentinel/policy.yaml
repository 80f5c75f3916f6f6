module: bundled:sentinel
selector:
  matchLabels: {app.kubernetes.io/name: valkey, app.kubernetes.io/component: node}
