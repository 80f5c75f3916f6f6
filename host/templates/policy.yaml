selector:
  matchLabels: {app: "$NAME"}
settings:
  port: 8080
allow:
  ports: [8080]
