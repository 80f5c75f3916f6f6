# No step drains the node. The operator's preStop hook does that, and would hang on a node that is drained already.
summary: RabbitMQ 4.1 or later, as the cluster operator runs it
images: [rabbitmq]
selector:
  matchLabels: {app.kubernetes.io/name: rabbitmq, app.kubernetes.io/component: rabbitmq}
settings:
  container: {type: name, default: rabbitmq, about: The container that runs the server.}
  port: {type: port, default: management, about: The port of the management API.}
  credentials:
    type: credentials
    default: {secret: rabbitmq-default-user}
    about: The login of that API. The operator names its Secret after the RabbitmqCluster.
  tls: {type: tls, about: TLS for that API.}
policy:
  causes: [scale-down, rollout, eviction, deletion]
  maxUnavailable: 1 # the steps count on every other pod staying up
  allow:
    ports: [$(port)]
    secrets: [$(credentials.secret), $(tls.secret), $(tls.clientSecret)]
    exec: [$(container)]
steps:
  container: $(container)
  credentials: $(credentials)
  tls: $(tls)
  prepare:
    - when: cause == 'scale-down'
      http: &nodes {port: $(port), path: "/api/nodes?columns=name,running"}
      until: workload.replicas >= 3
      reason: with fewer than three nodes, none could restart without a loss of quorum
      keep:
        node: response.json.filter(n, n.name.contains('@' + pod.name + '.'))[0].name
        staying: >-
          response.json.filter(n, n.running && peers.exists(p, p.staying && n.name.contains('@' + p.name + '.')))
            .map(n, n.name)
    - when: cause == 'scale-down'
      http: &queues
        port: $(port)
        path: /api/queues?disable_stats=true&columns=vhost,name,type,node,members,durable,exclusive
      keep:
        # The first queue that lives on this node, and has fewer than three replicas on those that stay.
        queue: >-
          response.json.filter(q,
            q.durable && !q.exclusive && kept.node in (q.type == 'classic' ? [q.node] : q.members) &&
            q.?members.orValue([]).filter(node, node in kept.staying).size() < 3
          )[?0].orValue(null)
    - when: cause == 'scale-down' && kept.?queue.orValue(null) != null
      until: kept.queue.type == 'quorum' && kept.staying.size() >= 3
      reason: >-
        the ${kept.queue.type} queue ${kept.queue.name} in ${kept.queue.vhost} needs ${pod.name};
        ${kept.queue.type == 'quorum' ? 'start the nodes that stay' : 'move it to other nodes, or delete it'}
    - when: cause == 'scale-down' && kept.queue != null
      http:
        method: POST
        port: $(port)
        path: /api/queues/quorum/${kept.queue.vhost}/${kept.queue.name}/replicas/add
        json: {node: "${kept.staying.filter(node, !(node in kept.queue.members))[0]}"}
      once: false
      until: kept.queue == null
      reason: adding a replica of ${kept.queue.name}
      interval: 200ms
    - when: "!hasClaims"
      http: *queues
      until: >-
        !response.json.exists(q,
          q.type == 'classic' && q.durable && !q.exclusive && q.node.contains('@' + pod.name + '.'))
      reason: ${pod.name} has no volume claim, so its durable classic queues would be lost; move or delete them
    # A replica that is still catching up does not count here.
    - http: {port: $(port), path: /api/health/checks/node-is-quorum-critical, statuses: [200, 503]}
      until: response.status == 200
      reason: without ${pod.name}, ${response.json.queues[0].readable_name} would lose its quorum
  restore:
    - http: {port: $(port), path: /api/health/checks/is-in-service}
      reason: waiting for ${pod.name} to be in service
  # Forgetting a node cannot be undone, and deletes the queues that live only on it.
  afterLeaving:
    - http: *nodes
      keep:
        gone: response.json.filter(n, n.name.contains('@' + pod.name + '.')).map(n, n.name)
    - http: *queues
      until: "!response.json.exists(q, q.durable && !q.exclusive && q.node in kept.gone)"
      reason: >-
        the queue ${response.json.filter(q, q.durable && !q.exclusive && q.node in kept.gone)[0].name} was left
        on ${pod.name}; scale up again to save it, or delete it
    - when: kept.gone != []
      exec: {container: $(container), command: [rabbitmqctl, forget_cluster_node, "${kept.gone[0]}"]}
      timeout: 50s
