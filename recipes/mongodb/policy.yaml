module: bundled:mongodb
selector:
  matchLabels: {app.kubernetes.io/name: mongodb, app.kubernetes.io/component: mongodb}
