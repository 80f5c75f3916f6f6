# It calls the frontend in this folder's offramp.cfg, which also answers the readiness probe.
summary: HAProxy, as the haproxytech/haproxy chart runs it
images: [haproxy, haproxy-alpine, haproxy-debian, haproxy-ubuntu]
selector:
  matchLabels: {app.kubernetes.io/name: haproxy}
settings:
  container: {type: name, default: haproxy, about: The container that runs the proxy.}
  port: {type: port, default: offramp, about: The port of the frontend that is named offramp.}
  credentials:
    type: credentials
    default: {secret: haproxy-offramp, username: offramp}
    about: The login of that frontend.
  lag: {type: duration, default: 15s, about: How long clients may still be sent to a pod that is no longer ready.}
policy:
  allow:
    ports: [$(port)]
    secrets: [$(credentials.secret)]
steps:
  container: $(container)
  credentials: $(credentials)
  order:
    metrics: &frontends {port: $(port), path: "/metrics?scope=frontend"}
    lowest: >-
      metric('haproxy_frontend_current_sessions') - metric('haproxy_frontend_current_sessions', {'proxy': 'offramp'})
  prepare:
    # A reload forgets the mark, so it is set at every try.
    - http: {method: POST, port: $(port), path: /leave, statuses: [204]}
      once: false
    - until: "!pod.ready"
      reason: waiting for its readiness probe, which must ask /ready, to fail
    - sleep: $(lag)
    - metrics: *frontends
      until: >-
        metric('haproxy_frontend_current_sessions') == metric('haproxy_frontend_current_sessions', {'proxy': 'offramp'})
      reason: >-
        ${int(metric('haproxy_frontend_current_sessions') -
        metric('haproxy_frontend_current_sessions', {'proxy': 'offramp'}))} connections are still open
  restore:
    - http: {method: POST, port: $(port), path: /stay, statuses: [204]}
