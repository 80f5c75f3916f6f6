# Holds each pod of a Deployment until its last client has hung up.
module: bundled:steps
selector:
  matchLabels: {app: chat}
whileLeaving:
  labels: {serving: "no"}      # the Service selects serving: "yes"
allow:
  ports: [status]
settings:
  order:                       # a scale-down takes the pod with the fewest clients
    http: {port: status, path: /cgi-bin/stats}
    lowest: response.json.connections
  prepare:
    # Clients can still arrive until every node has seen the Service change.
    - until: now - since >= duration('5s')
      reason: waiting for the Service to stop sending clients
      interval: 1s
    - http: {port: status, path: /cgi-bin/stats}
      until: response.json.connections == 0
      interval: 1s
