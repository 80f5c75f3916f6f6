summary: Any app, whose pod serves on for a while after it has left its Services
selector:
  matchLabels: {app: web}
settings:
  for: {type: duration, default: 30s, about: How long a pod is out of its Services before it goes.}
policy:
  whileLeaving: {outOfService: true}
  countReplaced: false # a pod that only waits costs the others nothing
steps:
  values: {"for": $(for)}
  prepare:
    - when: pod.containers.exists(c, c.running)
      sleep: ${values["for"]}
      reason: waiting ${values["for"]} for its clients to turn to other pods
