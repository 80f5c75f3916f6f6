summary: Any app, whose pod serves on for a while after it has left its Services
selector:
  matchLabels: {app: web}
settings:
  for: {type: duration, default: 30s, about: How long a pod is out of its Services before it goes.}
policy:
  whileLeaving: {outOfService: true}
  countReplaced: false # a pod that only waits costs the others nothing
steps:
  values: {time: $(for)}
  prepare:
    - when: pod.containers.exists(c, c.running)
      sleep: ${values.time}
      reason: waiting ${values.time} for its clients to turn to other pods
