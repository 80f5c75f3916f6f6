summary: OpenSearch, as the opensearch/opensearch chart runs it
images: [opensearch]
selector:
  matchLabels: {app.kubernetes.io/name: opensearch}
settings:
  container: {type: name, default: opensearch, about: The container that runs the server.}
  port: {type: port, default: http, about: The port of the REST API.}
  credentials:
    type: credentials
    default: {secret: opensearch-admin, username: admin}
    about: The login of that API, or false if it has none.
  tls:
    type: tls
    default: {secret: opensearch-ca, serverName: opensearch-cluster-master}
    about: TLS for that API, or false if it has none.
policy:
  causes: [scale-down, rollout, eviction, deletion]
  maxUnavailable: 1 # the steps count on every other pod staying up
  sharedBudget: {} # a shard's copies, and the managers, may be in different node groups
  allow:
    ports: [$(port)]
    secrets: [$(credentials.secret), $(tls.secret), $(tls.clientSecret)]
steps:
  container: $(container)
  credentials: $(credentials)
  tls: $(tls)
  order:
    http: {port: $(port), path: "/_cat/cluster_manager?format=json"}
    last: response.json[0].node == pod.name
  prepare:
    # A transient setting hides a persistent one, so the names in that are carried over.
    - when: &loses-data cause == 'scale-down' || !hasClaims
      http: &settings {port: $(port), path: "/_cluster/settings?flat_settings=true"}
      keep:
        excluded: >-
          response.json.transient[?'cluster.routing.allocation.exclude._name']
            .or(response.json.persistent[?'cluster.routing.allocation.exclude._name'])
            .orValue('').replace(' ', '').split(',').filter(name, name != '')
    - when: (cause == 'scale-down' || !hasClaims) && !(pod.name in kept.excluded)
      http:
        method: PUT
        port: $(port)
        path: /_cluster/settings
        json:
          transient: {cluster.routing.allocation.exclude._name: "${(kept.excluded + [pod.name]).join(',')}"}
      once: false
    - when: cause == 'scale-down'
      http: &shards {port: $(port), path: "/_cat/shards?format=json&h=index,shard,state,node"}
      until: "!response.json.exists(s, s.node != null && pod.name in s.node.split(' '))"
      reason: >-
        ${response.json.filter(s, s.node != null && pod.name in s.node.split(' ')).size()} shards are left
        on ${pod.name}; if none moves, see GET /_cluster/allocation/explain
    - when: "!hasClaims"
      http: *shards
      until: >-
        response.json.filter(own, own.node != null && own.node.split(' ')[0] == pod.name).all(own,
          response.json.exists(s,
            s.index == own.index && s.shard == own.shard && s.state == 'STARTED' && s.node != pod.name))
      reason: ${pod.name} has no volume claim, and has the only copy of a shard; see GET /_cluster/allocation/explain
    # A pod can be ready and out of the cluster, and a count of nodes takes in the other groups.
    - http: &members
        port: $(port)
        path: /_cluster/state/nodes,metadata?filter_path=nodes.*.name,metadata.cluster_coordination.last_committed_config
      until: peers.all(p, !p.staying || response.json.nodes.exists(id, response.json.nodes[id].name == p.name))
      reason: >-
        waiting for ${peers.filter(p,
          p.staying && !response.json.nodes.exists(id, response.json.nodes[id].name == p.name))[0].name} to join
      keep:
        alone: response.json.nodes.size() == 1
    # A lone voter may restart with its data, and a scale-down moves its vote below.
    - http: *members
      until: >-
        [response.json.metadata.cluster_coordination.last_committed_config].all(voters,
          voters.size() == 1 && (hasClaims || cause == 'scale-down') ||
          2 * voters.filter(id, id in response.json.nodes && response.json.nodes[id].name != pod.name).size()
            > voters.size())
      reason: without ${pod.name}, too few voters would be left to elect a manager
    - http: {port: $(port), path: /_cluster/health}
      until: response.json.initializing_shards == 0
      reason: ${response.json.initializing_shards} shards are recovering
    # Some clusters are never green, so yellow will do if every shard that lacks a copy has one on another node.
    - when: "!kept.alone || cause == 'scale-down'"
      http: *shards
      until: >-
        response.json.filter(gap, gap.state in ['UNASSIGNED', 'INITIALIZING']).all(gap, response.json.exists(s,
          s.index == gap.index && s.shard == gap.shard && s.state == 'STARTED' && s.node != pod.name))
      reason: a shard has no copy on another node; see GET /_cluster/allocation/explain
    # It answers once the others can elect a manager without this node.
    - when: cause == 'scale-down'
      http: {method: POST, port: $(port), path: "/_cluster/voting_config_exclusions?node_names=${pod.name}&timeout=8s"}
      once: false
  restore:
    - &read-exclusions
      when: *loses-data
      http: *settings
      keep:
        names: >-
          response.json.transient[?'cluster.routing.allocation.exclude._name'].orValue('').replace(' ', '').split(',')
        persistent: response.json.persistent[?'cluster.routing.allocation.exclude._name'].orValue('').replace(' ', '')
    - &include
      when: (cause == 'scale-down' || !hasClaims) && pod.name in kept.names
      http:
        method: PUT
        port: $(port)
        path: /_cluster/settings
        json:
          transient:
            cluster.routing.allocation.exclude._name: >-
              ${kept.names.filter(name, name != pod.name).join(',') == kept.persistent
                ? null : kept.names.filter(name, name != pod.name).join(',')}
    - &clear-votes
      when: cause == 'scale-down'
      http: {method: DELETE, port: $(port), path: "/_cluster/voting_config_exclusions?wait_for_removal=false"}
    - http: {port: $(port), path: /_cluster/health}
      until: response.json.initializing_shards == 0 && response.json.number_of_in_flight_fetch == 0
      reason: ${response.json.initializing_shards} shards are recovering
  afterLeaving: [*read-exclusions, *include, *clear-votes]
