name: the idlest pod goes, once it is unready, the lag has passed and its clients have left
deployment: {name: haproxy, replicas: 3, ports: {offramp: 8404}}
objects:
  - {apiVersion: v1, kind: Secret, metadata: {name: haproxy-offramp}, stringData: {password: long-enough}}
app:
  - {http: POST /*, status: 204}
  - http: GET /metrics*
    pod: haproxy-1
    body: |
      haproxy_frontend_current_sessions{proxy="web"} 2
      haproxy_frontend_current_sessions{proxy="offramp"} 50
  - http: GET /metrics*
    body: |
      haproxy_frontend_current_sessions{proxy="web"} 9
      haproxy_frontend_current_sessions{proxy="offramp"} 1
steps:
  - scale: 2
  - wait: 1m
  - expect: {deleted: [], calls: [haproxy-1 POST /leave], reasons: {haproxy-1: readiness probe}}
  - unready: haproxy-1
  - wait: 1m
  - expect: {deleted: [], reasons: {haproxy-1: 2 connections are still open}}
  - app: [{http: GET /metrics*, body: "haproxy_frontend_current_sessions{proxy=\"offramp\"} 1\n"}]
  - wait: 5s
  - expect: {deleted: [haproxy-1], settled: true}
---
name: a pod with no clients still waits for the lag, and serves again if it stays
deployment: {name: haproxy, replicas: 1, ports: {offramp: 8404}}
objects:
  - {apiVersion: v1, kind: Secret, metadata: {name: haproxy-offramp}, stringData: {password: long-enough}}
app:
  - {http: POST /*, status: 204}
  - {http: GET /metrics*, body: "haproxy_frontend_current_sessions{proxy=\"offramp\"} 1\n"}
steps:
  - scale: 0
  - wait: 1m
  - unready: haproxy-0
  - wait: 10s
  - expect: {deleted: []}
  - scale: 1
  - ready: haproxy-0
  - wait: 10s
  - expect: {deleted: [], calls: [POST /stay], settled: true}
---
name: a page with no sessions on it holds the pod
deployment: {name: haproxy, replicas: 1, ports: {offramp: 8404}}
objects:
  - {apiVersion: v1, kind: Secret, metadata: {name: haproxy-offramp}, stringData: {password: long-enough}}
app:
  - {http: POST /*, status: 204}
  - {http: GET /metrics*, body: "haproxy_process_uptime_seconds 1\n"}
steps:
  - scale: 0
  - unready: haproxy-0
  - wait: 5m
  - expect: {deleted: [], reasons: {haproxy-0: haproxy_frontend_current_sessions}}
