# For a release named kafka of Bitnami's kafka chart. It guards the set of controllers and the set of brokers.
module: bundled:kafka
selector: &nodes
  matchLabels: {app.kubernetes.io/instance: kafka, app.kubernetes.io/part-of: kafka}
settings:
  port: client
  credentials: {secret: kafka-user-passwords, username: user1, passwordKey: system-user-password}
# This label and the companions let the two sets take turns.
whileLeaving:
  labels: {kafka.offramp.dev/leaving: "true"}
allow:
  ports: [client]
  secrets: [kafka-user-passwords]
  companions:
    cluster: {selector: *nodes, ports: [client]}
