summary: Valkey or Redis with a Sentinel in each pod, as Bitnami's charts run them
images: [valkey-sentinel, redis-sentinel]
selector:
  matchLabels: {app.kubernetes.io/name: valkey, app.kubernetes.io/component: node}
settings:
  container: {type: name, default: valkey, about: The container that runs the server. In the Redis chart it is redis.}
  port: {type: number, default: 6379, about: The server's port.}
  sentinelPort: {type: number, default: 26379, about: The Sentinel's port.}
policy:
  causes: [scale-down, rollout, eviction, deletion]
  maxUnavailable: 1 # the steps count on every other pod staying up
  allow:
    exec: [$(container)]
steps:
  container: $(container)
  values: {container: $(container)}
  order:
    exec:
      container: $(container)
      readOnly: true
      command:
        - sh
        - -c
        # A handover is one command, so that writes are not left paused between two tries.
        - &script |
          set -e
          action=$1 port=$2 sentinel_port=$3 self=$4 others=$5
          if command -v valkey-cli >/dev/null; then cli=valkey-cli prefix=VALKEY; else cli=redis-cli prefix=REDIS; fi
          setting() { printenv "$prefix"_"$1" || true; }
          fail() { echo "$*" >&2; exit 1; }
          call() {
            if [ "$(setting TLS_ENABLED)" = yes ]; then
              set -- --tls --cacert "$(setting TLS_CA_FILE)" --cert "$(setting TLS_CERT_FILE)" \
                --key "$(setting TLS_KEY_FILE)" "$@"
            fi
            timeout 5 "$cli" -e "$@"
          }
          password=$(setting PASSWORD) file=$(setting PASSWORD_FILE)
          [ -z "$file" ] || password=$(cat "$file")
          logged_in() { (if [ -n "$password" ]; then export REDISCLI_AUTH="$password"; fi; call "$@"); }
          login=logged_in
          if call -h "$self" -p "$sentinel_port" ping >/dev/null 2>&1; then login=call; fi
          server() { logged_in -h "$self" -p "$port" "$@"; }
          sentinel() { "$login" -h "$self" -p "$sentinel_port" "$@"; }
          field() { awk -v key="$1" 'found { print; exit } NR % 2 && $0 == key { found = 1 }'; }
          about() { sentinel sentinel masters | field "$1"; }
          within() {
            end=$(($(date +%s) + $1)); shift
            until "$@"; do [ "$(date +%s)" -lt "$end" ] || return 1; sleep 0.1; done
          }
          name=$(about name)
          [ -n "$name" ] || fail "the Sentinel at $self names no primary"

          describe() {
            role=$(server --json role)
            watched=$(sentinel --json sentinel master "$name")
            replicas=$(sentinel --json sentinel replicas "$name")
            printf '{"ip": "%s", "role": %s, "primary": %s, "replicas": %s}' "$self" "$role" "$watched" "$replicas"
          }
          primary() { sentinel sentinel get-master-addr-by-name "$name" | tr '\n' ' '; }
          has_moved() { now=$(primary); [ -n "$now" ] && [ "$now" != "$before" ]; }
          have_reached() {
            server role | awk -v offset="$1" -v wanted="$2" \
              'NR > 2 && NR % 3 == 2 { if ($0 >= offset) n++; else behind = 1 } END { exit behind || n < wanted }'
          }
          catch_up() {
            offset=$(server role | sed -n 2p)
            [ -n "$offset" ] && within 4 have_reached "$offset" "$(echo "$others" | wc -w)"
          }
          # Sentinel takes some seconds to demote the old primary, and what that accepted meanwhile would be lost.
          follow() {
            now=$(primary)
            info=$(logged_in -h "$${now%% *}" -p "$(echo "$now" | cut -d ' ' -f 2)" info server replication)
            own_id=$(server info server | grep '^run_id:')
            case $info in
              *"$own_id"*) fail "Sentinel still names this server" ;;
              *role:master*) ;;
              *) fail "the new primary at $now does not answer as one" ;;
            esac
            echo "replicaof $now" | server | grep -q '^OK' || fail "it cannot follow $now"
            server client kill type normal
            server client unpause
          }
          knows_the_rest() { [ "$(about num-other-sentinels)" -ge "$1" ] && [ "$(about num-slaves)" -ge "$1" ]; }

          case $action in
            look)
              printf '{"self": '; describe; printf ', "peers": ['
              comma=
              for self in $others; do printf %s "$comma"; describe; comma=,; done
              echo ']}' ;;
            hand-over)
              version=$(server info server | sed -n 's/^valkey_version:\([0-9]*\).*/\1/p')
              [ "$(server role | head -n 1)" = master ] || fail "it is no longer the primary"
              catch_up || fail "a replica lags behind"
              if [ "$${version:-0}" -ge 9 ]; then sentinel sentinel failover "$name" coordinated; exit; fi
              before=$(primary)
              [ -n "$before" ] || fail "the Sentinel names no primary"
              server client pause 60000 write
              catch_up || { server client unpause; fail "a replica lags behind"; }
              answer=$(sentinel sentinel failover "$name" 2>&1) || case $answer in
                NOGOODSLAVE* | ERR*) server client unpause; fail "$answer" ;;
              esac
              within 20 has_moved || fail "Sentinel has promoted no replica yet"
              follow ;;
            follow) follow ;;
            resume) server client unpause ;;
            # One Sentinel at a time forgets, so that the rest can still fail over.
            forget)
              for self in $others; do
                known=$(sentinel sentinel sentinels "$name"; sentinel sentinel replicas "$name")
                if echo "$known" | grep -q -e disconnected -e s_down; then sentinel sentinel reset "$name"; fi
                within 15 knows_the_rest $(($(echo "$others" | wc -w) - 1)) ||
                  fail "the Sentinel at $self has not found the others again"
              done ;;
          esac
        - sh
        - look
        - $(port)
        - $(sentinelPort)
        - ${pod.ip}
    last: output.json.self.role[0] == 'master'
  prepare:
    # A server that is stopped is not asked, so what it last said must not hold it.
    - keep:
        runs: pod.containers.exists(c, c.name == values.container && c.running)
    - when: kept.runs
      until: peers.all(p, p.ready || !p.staying)
      reason: waiting for ${peers.filter(p, p.staying && !p.ready).map(p, p.name).join(' and ')} to be ready
    - exec: &look
        container: $(container)
        readOnly: true
        command:
          - sh
          - -c
          - *script
          - sh
          - look
          - $(port)
          - $(sentinelPort)
          - ${pod.ip}
          - &others ${peers.filter(p, p.ready).map(p, p.ip).join(' ')}
      keep:
        # A lone server has nobody to hand over to, and may restart with its data.
        leads: >-
          output.json.self.role[0] == 'master' && (workload.replicas > 1 || cause == 'scale-down' || !hasClaims)
        deposed: &deposed >-
          output.json.self.role[0] == 'master' &&
          output.json.peers.exists(s, s.role[0] == 'master' && peers.exists(p, p.ready && p.ip == s.ip &&
            (output.json.self.primary.ip == p.ip || output.json.self.primary.ip.startsWith(p.name + '.'))))
        # Every Sentinel names the same primary, which is up, and every other replica is in step with it.
        whole: >-
          (output.json.peers + [output.json.self]).all(s,
            s.primary.flags == 'master' && s.primary.ip == output.json.self.primary.ip) &&
          (output.json.peers + [output.json.self]).filter(s, s.role[0] == 'master').size() == 1 &&
          output.json.peers.all(s, s.role[0] == 'master' || s.role[3] == 'connected')
        needed: >-
          output.json.peers.exists(s, ([s.primary.ip] + (s.role[0] == 'slave' ? [s.role[1]] : [])).exists(host,
            host == pod.ip || host.startsWith(pod.name + '.')))
        hasHeir: output.json.self.replicas.exists(r, r.flags == 'slave' && r['slave-priority'] != '0')
        sentinels: int(output.json.self.primary['num-other-sentinels']) + 1
        quorum: int(output.json.self.primary.quorum)
      timeout: 20s
    # A handover that was cut short has left two primaries.
    - when: kept.deposed
      exec: &follow
        container: $(container)
        command: [sh, -c, *script, sh, follow, $(port), $(sentinelPort), "${pod.ip}"]
      once: false
    - when: kept.runs
      until: kept.whole
      reason: waiting until every Sentinel names one primary, and every replica is connected
    - when: kept.runs
      until: kept.sentinels <= peers.size() + 1 || peers.filter(p, p.ready).size() * 2 > kept.sentinels
      reason: >-
        without ${pod.name}, too few of the ${kept.sentinels} known Sentinels would be up to fail over;
        run SENTINEL RESET on each, so that they forget those that have gone
    - when: kept.runs && cause == 'scale-down' && workload.replicas > 1
      until: workload.replicas >= kept.quorum
      reason: ${workload.replicas} Sentinels could not reach the quorum of ${kept.quorum}; lower that first
    - when: kept.runs && kept.leads
      until: kept.hasHeir
      reason: it is the primary, and no replica can take over
    - when: kept.leads
      exec:
        container: $(container)
        command: [sh, -c, *script, sh, hand-over, $(port), $(sentinelPort), "${pod.ip}", *others]
      once: false
      timeout: 35s
      interval: 10s
    # Only a new try shows whether the handover worked.
    - when: kept.runs
      until: "!kept.leads && !kept.needed"
      reason: handing over to a replica
  restore:
    - exec: *look
      until: "!output.json.self.primary.flags.contains('failover_in_progress')"
      reason: waiting for the failover to end
      keep: {mustFollow: *deposed}
      timeout: 20s
    - when: kept.mustFollow
      exec: *follow
      once: false
    - when: outcome == 'called-off' && kept.?leads.orValue(false)
      exec: {container: $(container), command: [sh, -c, *script, sh, resume, $(port), $(sentinelPort), "${pod.ip}"]}
      once: false
    - exec: *look
      until: >-
        output.json.self.role[0] == 'master' ? output.json.peers.all(s, s.role[0] == 'slave') :
        output.json.self.role[3] == 'connected'
      reason: waiting for ${pod.name} to catch up with the primary
      timeout: 20s
  # A Sentinel that has gone would count towards the majority for ever.
  afterLeaving:
    - exec:
        container: $(container)
        command: [sh, -c, *script, sh, forget, $(port), $(sentinelPort), "${peer.ip}", *others]
      timeout: 50s
