name: a pod goes when its last client has hung up, and not before clients have stopped coming
deployment: {name: web, replicas: 2}
app:
  - exec: cat /proc/net/tcp
    body: |
      sl  local_address rem_address   st
      0: 00000000:1F90 00000000:0000 0A
      1: 00000000:2382 00000000:0000 0A
      2: 0B00000A:1F90 0100000A:D431 01
      3: 0B00000A:2382 0100000A:D432 01
      sl  local_address remote_address st
steps:
  - scale: 1
  - wait: 9s
  - expect: {labels: {web-1: {app: offramp-out-of-service}}, noCalls: [cat]}
  - wait: 10m
  - expect: {deleted: [], reasons: {web-1: "2 connections are open, on port 8080 and 9090"}}
  - app:
      - exec: cat /proc/net/tcp
        body: |
          sl  local_address rem_address   st
          0: 00000000:1F90 00000000:0000 0A
          1: 0B00000A:1F90 0100000A:D431 06
          sl  local_address remote_address st
  - wait: 5s
  - expect: {deleted: [web-1], settled: true}
---
name: only the named ports count
overrides:
  settings: {ports: [http]}
deployment: {name: web, replicas: 2, ports: {http: 8080}}
app:
  - exec: cat /proc/net/tcp
    body: |
      sl  local_address rem_address   st
      0: 0B00000A:2382 0100000A:D432 01
      1: 0B00000A:1F90 0100000A:D431 01
      sl  local_address remote_address st
steps:
  - scale: 1
  - wait: 1m
  - expect: {deleted: [], reasons: {web-1: "1 connection is open, on port 8080"}}
---
name: a table that cannot be read holds the pod
deployment: {name: web, replicas: 2}
app:
  - {exec: cat /proc/net/tcp, body: ""}
steps:
  - scale: 1
  - wait: 10m
  - expect: {deleted: [], reasons: {web-1: reading the TCP table takes `cat`}}
