name: three managers and three data nodes, with manager os-1 ready but out of the cluster
set: {name: os, replicas: 3, parallel: true, container: opensearch, ports: {http: 9200}}
objects:
  - {kind: Secret, metadata: {name: opensearch-admin}, stringData: {password: Str0ng-pa55word}}
app:
  - {http: "*", pod: os-1, status: 503, json: {error: {type: cluster_manager_not_discovered_exception}}}
  - http: GET /_cat/shards*
    json:
      - {index: a, shard: "0", state: STARTED, node: data-1}
      - {index: a, shard: "0", state: STARTED, node: data-0}
  - http: GET /_cluster/state/*
    json:
      nodes: {os0: {name: os-0}, os2: {name: os-2}, data0: {name: data-0}, data1: {name: data-1}, data2: {name: data-2}}
      metadata: {cluster_coordination: {last_committed_config: [os0, os1, os2]}}
  - {http: GET /_cluster/health, json: {number_of_nodes: 5, initializing_shards: 0, number_of_in_flight_fetch: 0}}
steps:
  - evict: os-0
  - wait: 1m
  - expect: {deleted: [], reasons: {os-0: waiting for os-1 to join}}
---
name: a manager stays while the manager of another group is out of the cluster
set: {name: os, replicas: 1, parallel: true, container: opensearch, ports: {http: 9200}}
objects:
  - {kind: Secret, metadata: {name: opensearch-admin}, stringData: {password: Str0ng-pa55word}}
app:
  - http: GET /_cat/shards*
    json:
      - {index: a, shard: "0", state: STARTED, node: data-1}
      - {index: a, shard: "0", state: STARTED, node: data-0}
  - http: GET /_cluster/state/*
    json:
      nodes: {os0: {name: os-0}, east0: {name: east-0}, data0: {name: data-0}, data1: {name: data-1}}
      metadata: {cluster_coordination: {last_committed_config: [os0, east0, west0]}}
  - {http: GET /_cluster/health, json: {number_of_nodes: 5, initializing_shards: 0, number_of_in_flight_fetch: 0}}
steps:
  - evict: os-0
  - wait: 1m
  - expect: {deleted: [], reasons: {os-0: too few voters}}
  - app:
      - http: GET /_cluster/state/*
        json:
          nodes: {os0: {name: os-0}, east0: {name: east-0}, west0: {name: west-0}, data0: {name: data-0}, data1: {name: data-1}}
          metadata: {cluster_coordination: {last_committed_config: [os0, east0, west0]}}
  - wait: 10s
  - expect: {deleted: [os-0], settled: true}
---
name: a group of one node keeps a shard's last copy, unless it is the whole cluster
set: {name: os, replicas: 1, parallel: true, container: opensearch, ports: {http: 9200}}
objects:
  - {kind: Secret, metadata: {name: opensearch-admin}, stringData: {password: Str0ng-pa55word}}
app:
  - http: GET /_cluster/state/*
    json:
      nodes: {os0: {name: os-0}, east0: {name: east-0}}
      metadata: {cluster_coordination: {last_committed_config: [east0]}}
  - {http: GET /_cluster/health, json: {number_of_nodes: 5, initializing_shards: 0, number_of_in_flight_fetch: 0}}
  - http: GET /_cat/shards*
    json:
      - {index: a, shard: "0", state: STARTED, node: os-0}
      - {index: a, shard: "0", state: UNASSIGNED, node: null}
steps:
  - evict: os-0
  - wait: 1m
  - expect: {deleted: [], reasons: {os-0: a shard has no copy on another node}}
  - app:
      - http: GET /_cluster/state/*
        json:
          nodes: {os0: {name: os-0}}
          metadata: {cluster_coordination: {last_committed_config: [os0]}}
  - wait: 10s
  - expect: {deleted: [os-0], settled: true}
