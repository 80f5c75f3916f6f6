name: a pod stays until its broker is decommissioned
overrides:
  settings: {} # no TLS, no password
set: {name: redpanda, replicas: 3}
app:
  - {http: GET /v1/node_config, json: {node_id: "$#ORDINAL"}}
  - http: GET /v1/brokers
    after: PUT /v1/brokers/2/decommission
    json:
      - {node_id: 0, internal_rpc_address: redpanda-0.redpanda, membership_status: active, is_alive: true}
      - {node_id: 1, internal_rpc_address: redpanda-1.redpanda, membership_status: active, is_alive: true}
      - {node_id: 2, internal_rpc_address: redpanda-2.redpanda, membership_status: draining, is_alive: true}
  - http: GET /v1/brokers
    json:
      - {node_id: 0, internal_rpc_address: redpanda-0.redpanda, membership_status: active, is_alive: true}
      - {node_id: 1, internal_rpc_address: redpanda-1.redpanda, membership_status: active, is_alive: true}
      - {node_id: 2, internal_rpc_address: redpanda-2.redpanda, membership_status: active, is_alive: true}
  - {http: PUT /v1/brokers/2/decommission, times: 1}
  - {http: GET /v1/brokers/2/decommission, json: {finished: false, replicas_left: 7}}
steps:
  - scale: 2
  - wait: 20s
  - expect:
      deleted: []
      calls: [PUT /v1/brokers/2/decommission]
      reasons: {redpanda-2: 7 replicas are left to move}
  - app:
      - {http: GET /v1/brokers/2/decommission, json: {finished: true, replicas_left: 0}}
  - wait: 10s
  - expect:
      deleted: [redpanda-2]
      settled: true
---
name: a stuck decommission blocks, and scaling back up recommissions the broker
overrides:
  settings: {} # no TLS, no password
set: {name: redpanda, replicas: 3}
app:
  - {http: GET /v1/node_config, json: {node_id: "$#ORDINAL"}}
  - http: GET /v1/brokers
    after: PUT /v1/brokers/2/decommission
    json:
      - {node_id: 0, internal_rpc_address: redpanda-0.redpanda, membership_status: active, is_alive: true}
      - {node_id: 1, internal_rpc_address: redpanda-1.redpanda, membership_status: active, is_alive: true}
      - {node_id: 2, internal_rpc_address: redpanda-2.redpanda, membership_status: draining, is_alive: true}
  - http: GET /v1/brokers
    json:
      - {node_id: 0, internal_rpc_address: redpanda-0.redpanda, membership_status: active, is_alive: true}
      - {node_id: 1, internal_rpc_address: redpanda-1.redpanda, membership_status: active, is_alive: true}
      - {node_id: 2, internal_rpc_address: redpanda-2.redpanda, membership_status: active, is_alive: true}
  - {http: PUT /v1/brokers/2/decommission, times: 1}
  - http: GET /v1/brokers/2/decommission
    json: {finished: false, replicas_left: 1, allocation_failures: [kafka/orders/0]}
  - {http: PUT /v1/brokers/2/recommission}
  - {http: GET /v1/brokers/2, after: recommission, json: {node_id: 2, membership_status: active}}
steps:
  - scale: 2
  - wait: 20s
  - expect:
      verdicts: {redpanda-2: blocked}
      reasons: {redpanda-2: no other broker can take kafka/orders/0}
  - scale: 3
  - wait: 10s
  - expect:
      deleted: []
      calls: [PUT /v1/brokers/2/recommission]
      settled: true
---
name: with no claims, a pod that cannot start goes once its predecessor's broker is decommissioned
overrides:
  settings: {} # no TLS, no password
set: {name: redpanda, replicas: 3, claims: none}
app:
  - {http: GET /v1/node_config, json: {node_id: "$#ORDINAL"}}
  - http: GET /v1/brokers
    json:
      - {node_id: 0, internal_rpc_address: redpanda-0.redpanda, membership_status: active, is_alive: true}
      - {node_id: 1, internal_rpc_address: redpanda-1.redpanda, membership_status: active, is_alive: true}
      - {node_id: 2, internal_rpc_address: redpanda-2.redpanda, membership_status: active, is_alive: false}
  - {http: PUT /v1/brokers/2/decommission}
  - {http: GET /v1/brokers/2/decommission, json: {finished: true, replicas_left: 0}}
steps:
  - pending: redpanda-2
  - kill: redpanda-2
  - scale: 2
  - wait: 20s
  - expect:
      calls: [PUT /v1/brokers/2/decommission]
      deleted: [redpanda-2]
      settled: true
