# The host's image; offramp:<appVersion> if empty.
image: ""
# Serve only these namespaces, not all.
namespaces: []
# Without the webhook, evictions and `kubectl delete pod` are not gated.
webhook: true
# Have cert-manager issue the webhook's certificate.
certManager: false
# More flags for `offramp run`.
runFlags: []
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 1Gi}
