summary: Any Job or CI build, whose eviction waits until it has run to its end
selector:
  matchLabels: {app: build}
settings:
  container:
    type: name
    about: The container that does the work, if another one would keep the pod running after it.
policy:
  causes: [eviction] # whoever deletes such a pod means to cancel it
  maxUnavailable: 100% # no pod of a Job needs another to stay
steps:
  container: $(container)
  values: {container: $(container)}
  prepare:
    # Until one of its containers has started, a pod has no work to lose.
    - when: >-
        pod.phase != 'Pending' ||
        (pod.initContainers + pod.containers).exists(c, c.running || c.restarts > 0 || has(c.exitCode))
      until: >-
        pod.phase in ['Succeeded', 'Failed'] ||
        has(values.container) && pod.containers.exists(c, c.name == values.container && has(c.exitCode))
      reason: ${pod.name} has not run to its end
      interval: 5s
