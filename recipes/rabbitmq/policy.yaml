module: bundled:rabbitmq
selector:
  matchLabels: {app.kubernetes.io/name: rabbitmq, app.kubernetes.io/component: rabbitmq}
