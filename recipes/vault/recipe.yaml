summary: Vault with Raft storage, as the hashicorp/vault chart runs it
images: [vault, vault-enterprise]
selector:
  matchLabels: {app.kubernetes.io/name: vault, component: server}
settings:
  container: {type: name, default: vault, about: The container that runs the server.}
  port: {type: port, default: 8200, about: The port of Vault's API.}
  token: {type: secretKey, default: {secret: vault-offramp, key: token}, about: A token with the rights in offramp.hcl.}
  tls: {type: tls, about: TLS for that API.}
policy:
  causes: [scale-down, rollout, eviction, deletion]
  maxUnavailable: 1 # the steps count on every other pod staying up
  onDelete: roll
  allow:
    ports: [$(port)]
    secrets: [$(token.secret), $(tls.secret), $(tls.clientSecret)]
steps:
  container: $(container)
  tls: $(tls)
  order:
    # 200 is the active server, and 4xx a standby. 501 never joined, 503 is sealed, and 530 was removed.
    http: &health {port: $(port), path: /v1/sys/health, statuses: [200, 429, 473, 474, 501, 503, 530]}
    last: response.status == 200
  prepare:
    - http: *health
      until: cause != 'scale-down' || response.status != 503
      reason: ${pod.name} is sealed, and its vote may be needed; unseal it
      keep:
        # A server that is down already takes nothing with it, and a lone one may restart with its data.
        matters: >-
          !response.json.sealed && (workload.replicas > 1 || peers != [] || cause == 'scale-down' || !hasClaims)
        active: response.status == 200
    # Autopilot takes 10 s to notice a dead server, so its pod must be ready too.
    - when: kept.matters
      http: &raft
        port: $(port)
        path: /v1/sys/storage/raft/autopilot/state
        headers: &token
          X-Vault-Token: $(token)
      until: >-
        2 * response.json.data.voters.map(id, response.json.data.servers[id]).filter(server,
          server.healthy && peers.exists(p, p.ready && server.address.startsWith(p.name + '.'))
        ).size() > response.json.data.voters.size()
      reason: >-
        without ${pod.name}, the healthy voters would be no majority of
        ${response.json.data.voters.size()}${response.json.data.voters.size() == 2 ? '; scale up to three' : ''}
    # A standby would pass this on to the new leader, so it is sent only while the pod is active.
    - when: kept.matters && kept.active
      http: {method: POST, port: $(port), path: /v1/sys/step-down, headers: *token}
      once: false
      until: "!kept.active"
      reason: waiting for another server to become active
  restore:
    - http: *health
      until: "!response.json.sealed"
      reason: waiting for ${pod.name} to be unsealed
    - http: *raft
      until: >-
        response.json.data.servers.exists(id,
          response.json.data.servers[id].healthy && response.json.data.servers[id].address.startsWith(pod.name + '.'))
      reason: waiting for ${pod.name} to catch up; a server that was removed needs an empty volume
  # A removal cannot be undone, so it waits until the pod has gone.
  afterLeaving:
    - http: {port: $(port), path: /v1/sys/storage/raft/configuration, headers: *token}
      keep:
        ids: response.json.data.config.servers.filter(s, s.address.startsWith(pod.name + '.')).map(s, s.node_id)
    - when: kept.ids != []
      http:
        method: POST
        port: $(port)
        path: /v1/sys/storage/raft/remove-peer
        headers: *token
        json: {server_id: "${kept.ids[0]}"}
      once: false
      until: kept.ids == []
      reason: removing ${pod.name} from the Raft configuration
