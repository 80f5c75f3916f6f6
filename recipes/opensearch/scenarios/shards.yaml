name: a rollout takes the manager last, and waits for shards to recover
set: {name: os, replicas: 3, parallel: true, container: opensearch, ports: {http: 9200}}
objects:
  - {kind: Secret, metadata: {name: opensearch-admin}, stringData: {password: Str0ng-pa55word}}
app:
  - {http: GET /_cat/cluster_manager*, json: [{node: os-2}]}
  - {http: GET /_cat/shards*, json: [{index: a, shard: "0", state: STARTED, node: os-1}]}
  - http: GET /_cluster/state/*
    json:
      nodes: {os1: {name: os-1}, os2: {name: os-2}}
      metadata: {cluster_coordination: {last_committed_config: [os0, os1, os2]}}
  - {http: GET /_cluster/health, json: {initializing_shards: 0, number_of_in_flight_fetch: 0}}
steps:
  - rollout: v2
  - wait: 1m
  - expect: {deleted: [], reasons: {os-1: waiting for os-0 to join}}
  - app:
      - http: GET /_cluster/state/*
        json:
          nodes: {os0: {name: os-0}, os1: {name: os-1}, os2: {name: os-2}}
          metadata: {cluster_coordination: {last_committed_config: [os0, os1, os2]}}
      - {http: GET /_cluster/health, json: {initializing_shards: 4, number_of_in_flight_fetch: 0}}
  - wait: 1m
  - expect: {deleted: [], reasons: {os-1: 4 shards are recovering}}
  - app:
      - {http: GET /_cluster/health, json: {initializing_shards: 0, number_of_in_flight_fetch: 0}}
  - wait: 1m
  - expect: {deleted: [os-1, os-0, os-2], noCalls: [PUT, POST, DELETE], settled: true}
---
name: in a yellow cluster, only the node with a shard's last copy is held
set: {name: os, replicas: 3, parallel: true, container: opensearch, ports: {http: 9200}}
objects:
  - {kind: Secret, metadata: {name: opensearch-admin}, stringData: {password: Str0ng-pa55word}}
app:
  - http: GET /_cluster/state/*
    json:
      nodes: {os0: {name: os-0}, os1: {name: os-1}, os2: {name: os-2}}
      metadata: {cluster_coordination: {last_committed_config: [os0, os1, os2]}}
  - {http: GET /_cluster/health, json: {initializing_shards: 0, number_of_in_flight_fetch: 0}}
  - http: GET /_cat/shards*
    json:
      - {index: a, shard: "0", state: STARTED, node: os-1}
      - {index: a, shard: "0", state: UNASSIGNED, node: null}
      - {index: a, shard: "1", state: STARTED, node: os-0}
      - {index: b, shard: "0", state: STARTED, node: os-2}
steps:
  - evict: os-0
  - wait: 1m
  - evict: os-1
  - wait: 1m
  - expect: {deleted: [os-0], reasons: {os-1: a shard has no copy on another node}}
---
name: a scale-down moves the shards away, gives up the vote, and leaves other exclusions as they were
set: {name: os, replicas: 3, parallel: true, container: opensearch, ports: {http: 9200}}
objects:
  - {kind: Secret, metadata: {name: opensearch-admin}, stringData: {password: Str0ng-pa55word}}
app:
  - http: GET /_cluster/state/*
    json:
      nodes: {os0: {name: os-0}, os1: {name: os-1}, os2: {name: os-2}}
      metadata: {cluster_coordination: {last_committed_config: [os0, os1, os2]}}
  - {http: GET /_cluster/health, json: {initializing_shards: 0, number_of_in_flight_fetch: 0}}
  - http: GET /_cluster/settings*
    after: PUT /_cluster/settings
    json:
      persistent: &persistent {cluster.routing.allocation.exclude._name: old}
      transient: {cluster.routing.allocation.exclude._name: "old,os-2"}
  - {http: GET /_cluster/settings*, json: {persistent: *persistent, transient: {}}}
  - {http: PUT /_cluster/settings}
  - {http: POST /_cluster/voting_config_exclusions*, status: 500, body: timed out}
  - {http: DELETE /_cluster/voting_config_exclusions*}
  - http: GET /_cat/shards*
    json:
      - {index: a, shard: "0", state: RELOCATING, node: os-2 -> 10.0.0.10 Zm9v os-0}
      - {index: a, shard: "1", state: STARTED, node: os-20}
steps:
  - scale: 2
  - wait: 1m
  - expect:
      deleted: []
      calls: ['PUT /_cluster/settings {"transient":{"cluster.routing.allocation.exclude._name":"old,os-2"}}']
      reasons: {os-2: 1 shards are left}
  - app: [{http: GET /_cat/shards*, json: [{index: a, shard: "0", state: STARTED, node: os-0}]}]
  - wait: 1m
  - expect: {deleted: [], calls: [POST /_cluster/voting_config_exclusions?node_names=os-2]}
  - app: [{http: POST /_cluster/voting_config_exclusions*}]
  - wait: 10s
  - expect:
      deleted: [os-2]
      calls:
        - 'os-0 PUT /_cluster/settings {"transient":{"cluster.routing.allocation.exclude._name":null}}'
        - os-0 DELETE /_cluster/voting_config_exclusions
      settled: true
---
name: a scale-down that is called off takes only its own name off the list
set: {name: os, replicas: 3, parallel: true, container: opensearch, ports: {http: 9200}}
objects:
  - {kind: Secret, metadata: {name: opensearch-admin}, stringData: {password: Str0ng-pa55word}}
app:
  - http: GET /_cluster/state/*
    json:
      nodes: {os0: {name: os-0}, os1: {name: os-1}, os2: {name: os-2}}
      metadata: {cluster_coordination: {last_committed_config: [os0, os1, os2]}}
  - {http: GET /_cluster/health, json: {initializing_shards: 0, number_of_in_flight_fetch: 0}}
  - http: GET /_cluster/settings*
    json: {persistent: {}, transient: {cluster.routing.allocation.exclude._name: "os-2, other"}}
  - {http: GET /_cat/shards*, json: [{index: a, shard: "0", state: STARTED, node: os-2}]}
  - {http: PUT /_cluster/settings}
  - {http: DELETE /_cluster/voting_config_exclusions*}
steps:
  - scale: 2
  - wait: 10s
  - scale: 3
  - wait: 10s
  - expect:
      deleted: []
      calls: ['os-2 PUT /_cluster/settings {"transient":{"cluster.routing.allocation.exclude._name":"other"}}']
      settled: true
---
name: a pod with no claim restarts only once each of its shards has a copy elsewhere
set: {name: os, replicas: 3, parallel: true, container: opensearch, ports: {http: 9200}, claims: none}
objects:
  - {kind: Secret, metadata: {name: opensearch-admin}, stringData: {password: Str0ng-pa55word}}
app:
  - http: GET /_cluster/state/*
    json:
      nodes: {os0: {name: os-0}, os1: {name: os-1}, os2: {name: os-2}}
      metadata: {cluster_coordination: {last_committed_config: [os0, os1, os2]}}
  - {http: GET /_cluster/health, json: {initializing_shards: 0, number_of_in_flight_fetch: 0}}
  - http: GET /_cluster/settings*
    after: PUT /_cluster/settings
    json: {persistent: {}, transient: {cluster.routing.allocation.exclude._name: os-0}}
  - {http: GET /_cluster/settings*, json: {persistent: {}, transient: {}}}
  - {http: PUT /_cluster/settings}
  - http: GET /_cat/shards*
    json:
      - {index: a, shard: "0", state: RELOCATING, node: os-0 -> 10.0.0.11 Zm9v os-1}
      - &own {index: b, shard: "0", state: STARTED, node: os-0}
      - &copy {index: b, shard: "0", state: STARTED, node: os-2}
steps:
  - evict: os-0
  - wait: 1m
  - expect: {deleted: [], calls: ['exclude._name":"os-0"'], reasons: {os-0: the only copy of a shard}}
  - app: [{http: GET /_cat/shards*, json: [{index: a, shard: "0", state: STARTED, node: os-1}, *own, *copy]}]
  - wait: 1m
  - expect: {deleted: [os-0], calls: ['exclude._name":null'], settled: true}
