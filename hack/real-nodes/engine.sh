#!/usr/bin/env bash
# Runs a command beside a Docker engine of its own, in a network namespace of its own.
#
# Nothing in there can reach the outside, or the machine's own containers. The engine is Debian 13's, since older
# ones cannot start a privileged container when they lack a capability. Its images stay in the cache.
set -euo pipefail
# shellcheck source=packages.sh
. "$(dirname "$0")/packages.sh"

if [ "${1:-}" != --inside ]; then
  host_packages ip:iproute2 iptables:iptables containerd:containerd docker:docker.io
  debian_packages trixie docker.io
  unshare --net --mount true || unfit "this machine does not allow a network namespace"
  exec unshare --net --mount "$0" --inside "$@"
fi
shift

exec {lock}>"$CACHE/engine.lock"
flock --nonblock "$lock" || unfit "another run is using the engine in $CACHE"
state=$(mktemp -d)
ip link set lo up
echo '{}' >"$state/daemon.json"
# In a session of its own, Ctrl-C does not end it before the clusters are deleted.
PATH=$CACHE/debian/trixie/usr/sbin:$CACHE/debian/trixie/usr/bin:$PATH setsid dockerd --config-file "$state/daemon.json" \
  --data-root "$CACHE/docker" --exec-root "$state/exec" --pidfile "$state/pid" --host "unix://$state/docker.sock" \
  --containerd-namespace capi-harness --log-level warn >"$CACHE/engine.log" 2>&1 &
engine=$!
export DOCKER_HOST=unix://$state/docker.sock

stop_engine() {
  docker ps --all --quiet | xargs --no-run-if-empty docker rm --force --volumes >/dev/null || true
  kill "$engine" && wait "$engine"
  rm -rf "$state" 2>/dev/null || true
}
trap stop_engine EXIT

until docker version >/dev/null 2>&1; do
  kill -0 "$engine" 2>/dev/null || unfit "the engine did not start: $(tail -n 3 "$CACHE/engine.log")"
  sleep 0.2
done
"$@" {lock}>&-
