module: bundled:nats
selector:
  matchLabels: {app.kubernetes.io/name: nats, app.kubernetes.io/component: nats}
