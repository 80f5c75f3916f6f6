# redpanda-operator #329: a pending restart got 404 from maintenance mode on a decommissioned broker,
# and so blocked the scale-down that would have removed its pod.
name: a scale-down takes over from the restart of a decommissioned broker
overrides:
  settings: {} # no TLS, no password
set: {name: redpanda, replicas: 3}
app:
  - {http: GET /v1/node_config, json: {node_id: "$#ORDINAL"}}
  - http: GET /v1/brokers
    json:
      - {node_id: 0, internal_rpc_address: redpanda-0.redpanda, membership_status: active, is_alive: true}
      - {node_id: 1, internal_rpc_address: redpanda-1.redpanda, membership_status: active, is_alive: true}
  - {http: GET /v1/brokers/2/decommission, json: {finished: true, replicas_left: 0}}
  - {http: PUT /v1/brokers/2/maintenance, status: 503}
steps:
  - rollout: v2
  - wait: 10s
  - expect:
      deleted: []
      calls: [PUT /v1/brokers/2/maintenance]
  - app:
      - {http: "* /v1/brokers/2/maintenance", status: 404, json: {message: broker with id 2 not found, code: 404}}
      - {http: GET /v1/cluster/health_overview, json: {is_healthy: false, under_replicated_count: 4}}
  - scale: 2
  - wait: 10s
  - expect:
      pods: [redpanda-0, redpanda-1]
      deleted: [redpanda-2]
      reasons: {redpanda-1: 4 partitions are under-replicated}
---
# redpanda-operator #329 again. Its first fix ignored every error but the 404.
name: a restart ignores the 404 for a decommissioned broker, and no other error
overrides:
  settings: {} # no TLS, no password
set: {name: redpanda, replicas: 3}
app:
  - {http: GET /v1/node_config, json: {node_id: "$#ORDINAL"}}
  - http: GET /v1/brokers
    json:
      - {node_id: 0, internal_rpc_address: redpanda-0.redpanda, membership_status: active, is_alive: true}
      - {node_id: 1, internal_rpc_address: redpanda-1.redpanda, membership_status: active, is_alive: true}
  - {http: GET /v1/cluster/health_overview, json: {is_healthy: true}}
  - {http: GET /v1/brokers/2/decommission, json: {finished: true, replicas_left: 0}}
  - {http: PUT /v1/brokers/2/maintenance, status: 404, json: {message: broker with id 2 not found, code: 404}}
  - http: PUT /v1/brokers/1/maintenance
    status: 400
    json: {message: "can not update broker 1 state, invalid state transition requested", code: 400}
steps:
  - rollout: v2
  - wait: 30s
  - expect:
      calls: [PUT /v1/brokers/2/maintenance, PUT /v1/brokers/1/maintenance]
      deleted: [redpanda-2]
      reasons: {redpanda-1: answered 400}
---
name: an eviction waits for maintenance mode, which ends on the replacement
overrides:
  settings: {} # no TLS, no password
set: {name: redpanda, replicas: 3}
app:
  - {http: GET /v1/node_config, json: {node_id: "$#ORDINAL"}}
  - http: GET /v1/brokers
    json:
      - {node_id: 0, internal_rpc_address: redpanda-0.redpanda, membership_status: active, is_alive: true}
      - {node_id: 1, internal_rpc_address: redpanda-1.redpanda, membership_status: active, is_alive: true}
      - {node_id: 2, internal_rpc_address: redpanda-2.redpanda, membership_status: active, is_alive: true}
  - {http: GET /v1/cluster/health_overview, json: {is_healthy: true}}
  - {http: "* /v1/brokers/1/maintenance"}
  - http: GET /v1/brokers/1
    json: {node_id: 1, membership_status: active, maintenance_status: {draining: true, eligible: 12}}
steps:
  - evict: redpanda-1
  - wait: 10s
  - expect:
      deleted: []
      calls: [PUT /v1/brokers/1/maintenance]
      reasons: {redpanda-1: 12 leaderships are left}
  - app:
      - http: GET /v1/brokers/1
        json: {node_id: 1, membership_status: active, maintenance_status: {draining: true, finished: true}}
  - wait: 20s
  - expect:
      deleted: [redpanda-1]
      calls: [DELETE /v1/brokers/1/maintenance]
      settled: true
