summary: Cassandra, as Bitnami's chart runs it, or with a StatefulSet for each rack
images: [cassandra]
selector:
  matchLabels: {app.kubernetes.io/name: cassandra}
settings:
  container: {type: name, default: cassandra, about: The container that runs the server.}
policy:
  causes: [scale-down, rollout, eviction, deletion, repair] # in a shutdown the ring is never whole again
  sharedBudget: {} # each rack is a StatefulSet, and two that looked at the ring together would both find it whole
  allow:
    exec: [$(container)]
steps:
  container: $(container)
  prepare:
    # The first line is such as "Mode: NORMAL".
    - exec: &netstats {container: $(container), command: [nodetool, netstats], readOnly: true}
      keep:
        mode: "output.stdout.split('Mode: ')[1].split('\\n')[0].trim()"
        leaves: cause == 'scale-down' || !hasClaims
      timeout: 30s
    # A node that is leaving the ring has passed this check already, and so has one that is drained.
    - when: kept.mode in ['NORMAL', 'DECOMMISSION_FAILED']
      exec: &status {container: $(container), command: [nodetool, status], readOnly: true}
      until: >-
        output.stdout.contains('\nUN ') &&
        !['DN', 'DL', 'DJ', 'DM', 'UJ', 'UM', '?N'].exists(state, output.stdout.contains('\n' + state + ' ')) &&
        output.stdout.split('\nUL ').size() <= (kept.mode == 'NORMAL' ? 1 : 2)
      reason: waiting for every node to be up and normal
      timeout: 30s
      interval: 10s
    # Streaming outlasts the command, and goes on in the server. The mode is then LEAVING, so this is not sent again.
    - when: kept.leaves && kept.mode in ['NORMAL', 'DECOMMISSION_FAILED']
      exec: {container: $(container), command: [nodetool, decommission]}
      once: false
    - when: "!kept.leaves && kept.mode in ['NORMAL', 'DECOMMISSION_FAILED']"
      exec: {container: $(container), command: [nodetool, drain]}
      timeout: 50s
    # `nodetool decommission` can exit with 0 while the node is still leaving, so only the mode is believed.
    - exec: *netstats
      until: "output.stdout.contains(kept.leaves ? 'Mode: DECOMMISSIONED' : 'Mode: DRAINED')"
      reason: "the node is not done yet: ${output.stdout.split('\\n')[0]}"
      timeout: 30s
      interval: 10s
  restore:
    - exec: *netstats
      keep:
        isDrained: "output.stdout.contains('Mode: DRAINED')"
        hasFailed: "output.stdout.contains('Mode: DECOMMISSION_FAILED')"
      timeout: 30s
    # A decommission may have failed before the ring heard of it, and the node then serves as it did.
    - when: kept.hasFailed
      exec: *status
      keep:
        isLeaving: output.stdout.contains('\nUL ') || !output.stdout.contains('\nUN ')
      timeout: 30s
    # Only a restart undoes a drain, or a leaving that the ring has heard of. The kubelet starts the container again.
    - when: kept.isDrained || kept.hasFailed && kept.isLeaving
      exec: {container: $(container), command: [nodetool, stopdaemon]}
    - when: "!kept.hasFailed || kept.isLeaving"
      exec: *netstats
      until: "output.stdout.contains('Mode: NORMAL')"
      reason: waiting for the node to be normal; one that was decommissioned needs an empty volume
      timeout: 30s
      interval: 10s
