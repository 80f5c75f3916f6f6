# Deletes a finished pod after 10 minutes if it did its work, and after a day if someone may want its logs.
module: bundled:steps
selector:
  matchLabels: {app: batch}
settings:
  # Exit code 3 is this app's "there was nothing to do".
  delete: >-
    has(pod.finishedAt) && now - pod.finishedAt >= (
      pod.containers.all(c, has(c.exitCode) && c.exitCode in [0, 3]) ? duration('10m') : duration('24h'))
