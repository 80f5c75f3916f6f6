summary: PostgreSQL under Patroni, as Zalando's postgres-operator runs it
images: [spilo, patroni]
selector:
  matchLabels: {application: spilo}
settings:
  container: {type: name, default: postgres, about: The container that runs the server.}
  port: {type: port, default: 8008, about: The port of Patroni's REST API.}
  credentials: {type: credentials, about: The login of that API.}
  tls: {type: tls, about: TLS for that API.}
policy:
  causes: [scale-down, rollout, eviction, deletion]
  maxUnavailable: 1 # the steps count on every other pod staying up
  onDelete: roll
  allow:
    ports: [$(port)]
    secrets: [$(credentials.secret), $(tls.secret), $(tls.clientSecret)]
steps:
  container: $(container)
  credentials: $(credentials)
  tls: $(tls)
  order:
    http: &cluster {port: $(port), path: /cluster}
    last: response.json.members.exists(m, m.name == pod.name && m.role.endsWith('leader'))
  prepare:
    - http: {port: $(port), path: /config}
      until: "!(string(response.json.?pause.orValue(false)).lowerAscii() in ['true', 'on', 'yes', '1'])"
      reason: Patroni is paused, so it would neither stop PostgreSQL nor start it again; run patronictl resume
      keep:
        # In strict mode, writes stop unless one standby is streaming, whatever synchronous_node_count says.
        strict: >-
          string(response.json.?synchronous_mode_strict.orValue(false)).lowerAscii() in ['true', 'on', 'yes', '1'] &&
          string(response.json.?synchronous_mode.orValue(false)).lowerAscii() in ['true', 'on', 'yes', '1', 'quorum']
    - http: *cluster
      until: >-
        response.json.members.exists(m,
          m.role.endsWith('leader') && m.state in ['running', 'streaming', 'in archive recovery'])
      reason: waiting for a leader to be running
      keep:
        # A lone server has nobody to hand over to, and may restart with its data.
        leads: >-
          response.json.members.exists(m, m.name == pod.name && m.role.endsWith('leader')) &&
          (workload.replicas > 1 || cause == 'scale-down' || !hasClaims)
        # Best first: a synchronous standby, then one that stays, then the least lag.
        heirs: >-
          response.json.members.filter(m,
            !m.role.endsWith('leader') && m.state == 'streaming' && m.lag != 'unknown' &&
            m.?tags.?nofailover.orValue(false) == false && int(m.?tags.?failover_priority.orValue(1)) > 0 &&
            peers.exists(p, p.name == m.name && p.ready)
          ).sortBy(m,
            (m.role == 'replica' ? 2e15 : 0.0) + (peers.exists(p, p.name == m.name && p.staying) ? 0.0 : 1e15) +
            double(m.lag)
          ).map(m, m.name)
    - when: kept.strict
      http: *cluster
      until: >-
        response.json.members.filter(m,
          m.name != pod.name && !m.role.endsWith('leader') && m.state == 'streaming' &&
          m.?tags.?nosync.orValue(false) == false && peers.exists(p, p.name == m.name && p.ready)
        ).size() >= (kept.leads ? 2 : 1)
      reason: without ${pod.name}, synchronous_mode_strict would stop all writes
    - when: kept.leads && kept.heirs != []
      http:
        method: POST
        port: $(port)
        path: /switchover
        json: {leader: "${pod.name}", candidate: "${kept.heirs[0]}"}
      timeout: 40s
      once: false
    # The answer to a switchover is not to be trusted either way, so the pod stays until a new try finds another leader.
    - when: kept.leads
      http: *cluster
      until: "!kept.leads"
      reason: "${kept.heirs != [] ? 'handing over to ' + kept.heirs[0] : 'it leads, and no replica can take over'}"
  restore:
    # Patroni answers 200 on the leader, and on a replica that streams and lags by no more than maximum_lag_on_failover.
    - http: {port: $(port), path: /readiness}
      reason: waiting for ${pod.name} to catch up
    # Before Patroni 4.1, that answer comes as soon as PostgreSQL runs.
    - http: *cluster
      until: response.json.members.exists(m, m.name == pod.name && (m.role.endsWith('leader') || m.state == 'streaming'))
      reason: waiting for ${pod.name} to stream from the leader
