module: bundled:redpanda
selector:
  matchLabels: {app: brokers}
allow:
  ports: [9644]
