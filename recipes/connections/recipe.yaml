summary: Any app, whose pod leaves its Services and goes when its last client has hung up
selector:
  matchLabels: {app: web}
settings:
  ports: {type: ports, about: The ports whose clients count. By default that is all on which the pod listens.}
  settle: {type: duration, default: 10s, about: How long new clients may still come after the pod has left its Services.}
  container: {type: name, about: "A container that has `cat`. By default it is the first that runs."}
policy:
  whileLeaving: {outOfService: true}
  countReplaced: false # a pod that only waits costs the others nothing
  allow:
    exec: ["*"]
steps:
  values: {settle: $(settle)}
  prepare:
    - when: pod.containers.exists(c, c.running)
      sleep: ${values.settle}
      reason: waiting ${values.settle} for new clients to turn to other pods
    - connections: {ports: $(ports), container: $(container)}
      until: connections.count == 0
      reason: >-
        ${connections.count} ${connections.count == 1 ? 'connection is' : 'connections are'} open, on port
        ${connections.ports.map(port, string(port)).join(' and ')}
      interval: 5s
