# No step hands over what a server leads. The chart's preStop hook does that, as it starts the lame duck mode.
summary: NATS with JetStream, as the nats/nats chart runs it
images: [nats]
selector:
  matchLabels: {app.kubernetes.io/name: nats, app.kubernetes.io/component: nats}
settings:
  container: {type: name, default: nats, about: The container that runs the server.}
  port: {type: port, default: nats, about: The port for clients.}
  monitorPort: {type: port, default: monitor, about: The port for monitoring.}
  user: {type: text, default: sys, about: A user of the system account. Only a scale-down logs in.}
  password: {type: secretKey, default: {secret: nats-sys, key: password}, about: That user's password.}
policy:
  causes: [scale-down, rollout, eviction, deletion]
  maxUnavailable: 1 # the steps count on every other pod staying up
  allow:
    ports: [$(port), $(monitorPort)]
    secrets: [$(password.secret)]
steps:
  container: $(container)
  values: {container: $(container)}
  order:
    http: &jetstream {port: $(monitorPort), path: /jsz}
    last: response.json.?meta_cluster.?leader.orValue('').endsWith(pod.name)
  prepare:
    # A server that is stopped is not asked, so what it last said must not hold it.
    - keep:
        runs: pod.containers.exists(c, c.name == values.container && c.running)
    - when: cause == 'scale-down'
      until: workload.replicas >= 2
      reason: one server alone could not reach the quorum to remove ${pod.name}
    # A server that is still starting does not list all of its streams.
    - when: cause == 'scale-down' || !hasClaims
      http: &health {port: $(monitorPort), path: /healthz}
    - when: cause == 'scale-down' || !hasClaims
      http: {port: $(monitorPort), path: "/jsz?accounts=true&streams=true&config=true&limit=100000"}
      keep:
        server: response.json.server_id
        streams: response.json.streams
        # NATS would drop a replica that it cannot place, so such a stream is left to its owner.
        stuck: >-
          response.json.?account_details.orValue([]).map(a, a.?stream_detail.orValue([])).flatten().map(s, s.config)
            .map(c,
              cause != 'scale-down' ?
                (c.num_replicas == 1 ? c.name + ' has one replica, and the pod has no volume claim' : '') :
              c.num_replicas > workload.replicas ? c.name + ' has ' + string(int(c.num_replicas)) + ' replicas' :
              c.?placement.?tags.orValue([]) != [] ? c.name + ' is placed by tags' : ''
            ).filter(why, why != '')[?0].orValue('')
    - when: kept.runs
      until: kept.?stuck.orValue('') == ''
      reason: the stream ${kept.stuck}; change or move it
    - when: cause == 'scale-down'
      http: {port: $(monitorPort), path: "/raftz?group=_meta_"}
      keep:
        # Once the server has gone, the others may know it only by this.
        member: response.json.map(account, response.json[account]['_meta_'].id)[0]
    # Only the system account gets an answer to this, and the pod must not go unless it can be removed afterwards.
    - when: cause == 'scale-down'
      tcp:
        port: $(port)
        send:
          - &login 'CONNECT {"verbose":false,"user":"'
          - $(user)
          - '","pass":"'
          - $(password)
          - &inbox "\"}\r\nSUB offramp.${pod.uid} 1\r\n"
          - "PUB $SYS.REQ.SERVER.${kept.server}.IDZ offramp.${pod.uid} 0\r\n\r\n"
        endsWith: "}\r\n"
      once: false
      reason: a scale-down needs a user of the system account
    - when: cause == 'scale-down' && kept.?streams.orValue(0) > 0
      tcp:
        port: $(port)
        send:
          - *login
          - $(user)
          - '","pass":"'
          - $(password)
          - *inbox
          - "PUB $JS.API.SERVER.EVACUATE offramp.${pod.uid} ${size(kept.member) + 14}\r\n"
          - "{\"peer_id\":\"${kept.member}\"}\r\n"
        endsWith: "}\r\n"
      until: kept.streams == 0
      reason: moving ${kept.streams} streams to other servers
    # A server is healthy only while each of its streams and consumers has a leader, and has caught up with it.
    # One that is broken may be why the others are not, so it may restart with its data.
    - when: pod.ready || !hasClaims || cause == 'scale-down'
      peers: "true"
      http: *health
      reason: waiting for the other servers to be healthy
    - when: peers != [] && (pod.ready || !hasClaims || cause == 'scale-down')
      peer: "true"
      http: *jetstream
      until: response.json.meta_cluster.cluster_size <= peers.filter(p, p.ready).size() + 1
      reason: >-
        the cluster has ${response.json.meta_cluster.cluster_size} members, and not all are ready pods;
        remove one that has gone for good with `nats server cluster peer-remove`
  restore:
    - http: *health
      reason: waiting for ${pod.name} to catch up
  # A server that has gone would count towards every quorum for ever.
  afterLeaving:
    - when: pod.ordinal >= workload.replicas && has(kept.member)
      tcp:
        port: $(port)
        send:
          - *login
          - $(user)
          - '","pass":"'
          - $(password)
          - *inbox
          - "PUB $JS.API.SERVER.REMOVE offramp.${pod.uid} ${size(kept.member) + 14}\r\n"
          - "{\"peer_id\":\"${kept.member}\"}\r\n"
        endsWith: "}\r\n"
      # The code says that it is no member.
      until: response.body.contains('"success":true') || response.body.contains('"err_code":10044')
      once: true
      reason: "removing ${pod.name} from the cluster: ${response.lines[response.lines.size() - 1]}"
