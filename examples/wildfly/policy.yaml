module: bundled:wildfly
selector:
  matchLabels: {app: orders}
whileLeaving:
  labels: {serving: "no"}
settings:
  scanInterval: 1s # short, for the demo; leave it out in production
allow:
  ports: [9990, 4712]
