summary: A MongoDB replica set, as Bitnami's chart runs it
images: [mongodb]
selector:
  matchLabels: {app.kubernetes.io/name: mongodb, app.kubernetes.io/component: mongodb}
settings:
  container: {type: name, default: mongodb, about: The container that runs the server.}
policy:
  causes: [scale-down, rollout, eviction, deletion]
  maxUnavailable: 1 # the steps count on every other pod staying up
  allow:
    exec: [$(container)]
steps:
  container: $(container)
  values: {container: $(container)}
  order:
    exec: &look
      container: $(container)
      readOnly: true
      command:
        - sh
        - -c
        - &shell |
          host=$${MONGODB_ADVERTISED_HOSTNAME:-localhost}:$${MONGODB_PORT_NUMBER:-27017}
          # Only the primary can change the set, so those actions let the shell find it.
          case $2 in add | remove) direct=false ;; *) direct=true ;; esac
          # shellcheck disable=SC2086 # The chart puts several flags in this variable.
          ACTION=$2 POD=$3 exec mongosh "mongodb://$host/admin?directConnection=$direct" \
            $MONGODB_CLIENT_EXTRA_FLAGS --quiet --norc --eval "$1"
        - sh
        - &script |
          const env = process.env;
          const file = env.MONGODB_ROOT_PASSWORD_FILE;
          const password = file ? fs.readFileSync(file, "utf8").replace(/\n+$/, "") : env.MONGODB_ROOT_PASSWORD;
          if (password) db.auth(env.MONGODB_ROOT_USER || "root", password);

          function members() {
            let status;
            try {
              status = db.adminCommand({ replSetGetStatus: 1 });
            } catch (error) {
              if (error.codeName === "InvalidReplicaSetConfig") return [];
              throw error;
            }
            const config = rs.conf().members;
            const primary = status.members.find((member) => member.stateStr === "PRIMARY");
            return status.members.map((member) => {
              const { votes, priority, arbiterOnly } = config.find((it) => it._id === member._id);
              const isCurrent = member.stateStr === "SECONDARY" && primary?.optimeDate - member.optimeDate <= 10000;
              const sound = member.health === 1 && (member === primary || arbiterOnly || isCurrent);
              const self = member.self === true;
              return { name: member.name, state: member.stateStr, self, sound, votes, priority, arbiterOnly };
            });
          }

          if (env.ACTION === "step-down") db.adminCommand({ replSetStepDown: 120, secondaryCatchUpPeriodSecs: 10 });
          if (env.ACTION === "thaw" && db.hello().secondary) db.adminCommand({ replSetFreeze: 0 });
          if (env.ACTION === "add" || env.ACTION === "remove") {
            const all = rs.conf().members;
            const member = all.find((it) => it.host.startsWith(env.POD + "."));
            // The pods of one StatefulSet differ only in the first part of their names.
            const sibling = all.find((it) => it.host.replace(/\d+\..*/, "") === env.POD.replace(/\d+$/, ""));
            if (env.ACTION === "remove" && member) rs.remove(member.host);
            if (env.ACTION === "add" && !member && sibling) rs.add(sibling.host.replace(/^[^.]+/, env.POD));
          }
          print(JSON.stringify(members()));
        - look
    last: output.json.exists(m, m.self && m.state == 'PRIMARY')
    timeout: 20s
  prepare:
    # A server that is stopped is not asked, so what it last said must not hold it.
    - keep:
        runs: pod.containers.exists(c, c.name == values.container && c.running)
    - exec: *look
      keep:
        # A server that the set has removed, or the only member of a set that keeps its data, owes nothing.
        owes: output.json.size() > 1 || output.json.size() == 1 && (cause == 'scale-down' || !hasClaims)
        leads: output.json.exists(m, m.self && m.state == 'PRIMARY')
        hasPrimary: output.json.exists(m, m.state == 'PRIMARY')
        hasHeir: output.json.exists(m, !m.self && m.sound && m.state == 'SECONDARY' && m.priority > 0)
        # Elections take a majority of the voters, and writes take as many that hold data, or all of those. A restart
        # that can never leave so many waits for all the others.
        keepsMajority: >-
          [output.json.filter(m, m.votes > 0)].all(voters, [voters, voters.filter(m, !m.arbiterOnly)].all(group,
            [group.filter(m, !m.self && m.sound).size()].all(left,
              left * 2 > voters.size() || left == group.size() ||
              left == group.size() - 1 && cause != 'scale-down' && group.exists(m, m.self))))
        unsound: output.json.filter(m, !m.self && !m.sound && m.votes > 0).map(m, m.name.split('.')[0])
        outsiders: >-
          !output.json.exists(m, m.self && m.name.startsWith(pod.name + '.')) ? [] :
          peers.filter(p, p.staying && !output.json.exists(m, m.name.startsWith(p.name + '.'))).map(p, p.name)
      timeout: 20s
    - when: kept.runs && kept.owes
      until: kept.outsiders == []
      reason: ${kept.outsiders[0]} is no member of the replica set; add it with rs.add()
    - when: kept.runs && kept.owes
      until: kept.hasPrimary
      reason: waiting for the set to elect a primary
    - when: kept.runs && kept.owes
      until: kept.keepsMajority
      reason: >-
        without ${pod.name} the set would lack a majority; ${kept.unsound == [] ? 'take it out with rs.remove() first' :
        'waiting for ' + kept.unsound.join(' and ') + ' to catch up, or to be taken out with rs.remove()'}
      interval: 5s
    - when: kept.runs && kept.owes && kept.leads
      until: kept.hasHeir
      reason: it is the primary, and no secondary can take over
    # The pod stays until a new try finds another primary.
    - when: kept.runs && kept.owes && kept.leads
      exec: {container: $(container), command: [sh, -c, *shell, sh, *script, step-down]}
      until: "!kept.leads"
      reason: stepping down
      timeout: 30s
  restore:
    # A member that has stepped down may not stand again for two minutes, unless it is told to.
    - exec: {container: $(container), command: [sh, -c, *shell, sh, *script, thaw]}
      until: output.json.exists(m, m.self && m.sound)
      reason: >-
        ${output.json == [] ? pod.name + ' is no member of the replica set; add it with rs.add()' :
        'waiting for ' + pod.name + ' to catch up with a primary'}
      timeout: 20s
  afterLeaving:
    - when: pod.ordinal >= workload.replicas
      exec: {container: $(container), command: [sh, -c, *shell, sh, *script, remove, "${pod.name}"]}
      timeout: 40s
  afterJoining:
    # The chart adds a pod whose volume is empty. One that comes back with its data knows that it was removed.
    - exec: *look
      keep:
        isRemoved: output.json == []
      timeout: 20s
    - when: kept.isRemoved
      peer: "true"
      exec: {container: $(container), command: [sh, -c, *shell, sh, *script, add, "${pod.name}"]}
      until: "!kept.isRemoved"
      reason: adding ${pod.name} to the replica set
      timeout: 30s
    - exec: *look
      until: output.json.exists(m, m.self && m.sound)
      reason: waiting for ${pod.name} to catch up with a primary
      timeout: 20s
