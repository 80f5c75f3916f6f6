selector:
  matchLabels: {app: db}
settings:
  port: 8080
allow:
  ports: [8080]
