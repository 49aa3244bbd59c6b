"""What the pods run. It needs sh, sleep and Redis's own programs, and no access to the Kubernetes API."""

_COMMON = r"""
me=$POD_NAME.$SVC_FQDN
ordinal=${POD_NAME##*-}

# The other pods. The quorum bounds their number, so that most changes of replicas restart nothing.
peers= index=0
while [ $index -lt $((2 * SENTINEL_QUORUM - 1)) ]; do
  [ $index = "$ordinal" ] || peers="$peers ${POD_NAME%-*}-$index.$SVC_FQDN"
  index=$((index + 1))
done

# ask HOST PORT COMMAND...: the reply or the error, within 3 s. The status is above 128 on a timeout.
ask() {
  host=$1 port=$2
  shift 2
  redis-cli $CLI_OPTIONS -h "$host" -p "$port" "$@" 2>&1 &
  asking=$!
  (sleep 3 && kill $asking) >/dev/null 2>&1 &
  timer=$!
  status=0
  wait $asking || status=$?
  kill $timer 2>/dev/null || :
  return $status
}

is_primary() {
  case $(ask "$1" 6379 ROLE) in master*) ;; *) return 1 ;; esac
}

# Sets $primary to the host that the running pods follow; to this one if it may found the set.
find_primary() {
  primary= doubt=
  for peer in $peers $me; do
    reply=$(ask "$peer" 26379 SENTINEL GET-MASTER-ADDR-BY-NAME redis) || [ $? -le 128 ] || doubt=$peer
    case $reply in
    "${POD_NAME%-*}"-*6379) primary=${reply%%[[:space:]]*} && return ;;
    esac
  done
  for peer in $peers $me; do
    if is_primary "$peer"; then primary=$peer && return; fi
  done
  # Silence may hide a primary, and so may a name service that does not answer.
  [ "$ordinal" = 0 ] && [ -z "$doubt" ] || return 1
  if [ -n "$peers" ]; then
    case $(ask "$SVC_FQDN" 26379 PING) in PONG | *refused*) ;; *) return 1 ;; esac
  fi
  primary=$me
}

await_primary() {
  until find_primary; do
    echo "waiting to learn who the primary is"
    sleep 1
  done
}
"""

_START_SERVER = r"""
. /etc/redis-scripts/common.sh

a_replica_has_data() {
  for peer in $peers; do
    case $(ask "$peer" 6379 INFO replication) in
    *role:slave*repl_backlog_active:1*) return ;;
    esac
  done
  return 1
}

handovers=0
while await_primary; do
  if [ "$primary" != "$me" ]; then
    if is_primary "$primary"; then set -- --replicaof "$primary" 6379 && break; fi
    echo "waiting for $primary, or for a successor"
  elif [ $handovers -lt 60 ] && a_replica_has_data; then
    # Back before the Sentinels noticed, and empty: as their primary, this server would empty the replicas.
    handovers=$((handovers + 1))
    for peer in $peers; do
      case $(ask "$peer" 26379 SENTINEL FAILOVER redis) in OK | *INPROG*) break ;; esac
    done
    echo "handing over to a replica"
  else
    break
  fi
  sleep 1
done
exec redis-server /etc/redis-config/redis.conf --replica-announce-ip "$me" "$@"
"""

_START_SENTINEL = r"""
. /etc/redis-scripts/common.sh
await_primary
config=/var/lib/redis/sentinel.conf
{
  while IFS= read -r line; do printf '%s\n' "$line"; done </etc/redis-config/sentinel.conf
  # With a fixed id, a restarted Sentinel is not counted as one more voter.
  printf 'sentinel myid %040d\n' $((ordinal + 1))
  echo "sentinel announce-ip $me"
  echo "sentinel monitor redis $primary 6379 $SENTINEL_QUORUM"
  echo "sentinel down-after-milliseconds redis 10000"
  echo "sentinel failover-timeout redis 20000"
} >$config
exec redis-server $config --sentinel
"""

SCRIPTS = {"common.sh": _COMMON, "start-server.sh": _START_SERVER, "start-sentinel.sh": _START_SENTINEL}

# The probes are part of the pod: a ConfigMap would change under the pods that a rollout has yet to reach.
LIVE = "case $(redis-cli $CLI_OPTIONS PING) in PONG | *LOADING*) ;; *) exit 1 ;; esac"
READY = "case $(redis-cli $CLI_OPTIONS INFO replication) in *role:master* | *status:up*) ;; *) exit 1 ;; esac"
