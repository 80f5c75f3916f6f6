module: bundled:wildfly
selector:
  matchLabels: {app: orders}
whileLeaving:
  labels: {serving: "no"}
allow:
  ports: [9990, 4712]
