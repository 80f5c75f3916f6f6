module: bundled:vault
selector:
  matchLabels: {app.kubernetes.io/name: vault, component: server}
