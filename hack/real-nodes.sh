#!/usr/bin/env bash
# Tests the harness on real nodes, with no image registry. It needs root on Debian, Rust and micromamba.
#
#   hack/real-nodes.sh                     the kind and container backends, and the four upgrade checks and the probes both ways
#   hack/real-nodes.sh --short             the backends and the four checks alone
#   hack/real-nodes.sh --probes            the probes alone
#   hack/real-nodes.sh FOLDER [SCENARIO…]  `lifecycle`, or these scenarios, on the Docker provider
#   hack/real-nodes.sh --k3s BINARY        the four checks on a real k3s server
#
# FOLDER holds Cluster API's managers as core, bootstrap, control-plane and docker, and beside each its components, as
# core.yaml and so on. UNROUTABLE=1 hides the containers' addresses from the harness.
# Exit status 3 means that this machine cannot run real nodes.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
here=$root/hack/real-nodes
# shellcheck source=real-nodes/packages.sh
. "$here/packages.sh"

if [ -z "${REAL_NODES_BUILT:-}" ]; then
  [ "$(id -u)" = 0 ] || unfit "it needs root, to build images and run an engine"
  command -v apt-get >/dev/null || unfit "it needs Debian, for the packages of its images"
  "$here/build-images.sh" --fetch
  cargo build --quiet --locked --manifest-path "$root/Cargo.toml" --bin capi-harness --example real-nodes
  # A copy, so that a build during the run changes nothing.
  REAL_NODES_BUILT=$(mktemp -d)
  trap 'rm -rf "$REAL_NODES_BUILT"' EXIT
  cp "${CARGO_TARGET_DIR:-$root/target}"/debug/{capi-harness,examples/real-nodes} "$REAL_NODES_BUILT"
  REAL_NODES_BUILT=$REAL_NODES_BUILT "$here/engine.sh" "$0" "$@"
  exit
fi

# From here on, the harness's own status 3 is a failure, and must not pass for an unfit machine.
trap 'exit 1' ERR
set -o errtrace
"$here/build-images.sh"
docker run --rm --privileged --network none capi-harness/haproxy:local true || unfit "no privileged container starts here"

work=$REAL_NODES_BUILT
artifacts=${ARTIFACTS:-$root/_artifacts}/real-nodes
export PATH=$work:$CACHE/conda/tools/bin:$CACHE/conda/$NEW/bin:$PATH KUBECONFIG=$work/users-kubeconfig DEFINITIONS=$work/definitions.yaml
export KUBERNETES_VERSION=v$OLD KUBERNETES_VERSION_UPGRADE_TO=v$NEW COREDNS_VERSION_UPGRADE_TO=v1.12.1
export PROBE_IMAGE=capi-harness/busybox:local PROBE_ETCD_IMAGE=capi-harness/etcd:local VOLUMES=$work/volumes
ETCD_VERSION=$(etcd_tag trixie) ETCD_VERSION_UPGRADE_TO=$(etcd_tag sid)
export ETCD_VERSION ETCD_VERSION_UPGRADE_TO
{
  echo '{apiVersion: v1, kind: Namespace, metadata: {name: capi-system}}'
  for file in "$root"/crds/*.yaml; do printf -- '---\n%s\n' "$(cat "$file")"; done
} >"$DEFINITIONS"

fail() {
  say "$*"
  exit 1
}

# on BACKEND NAME SCENARIO...: runs scenarios on a management cluster that has only the demo provider.
on() {
  local backend=$1 folder=$artifacts/$2
  shift 2
  rm -rf "$folder"
  real-nodes --config "$here/backends.yaml" --management "$backend" --artifacts "$folder" --exact "$1"
  grep -qr "the demo provider runs" "$folder/clusters/bootstrap/logs/demo-system/demo" || fail "the provider's log is missing"
}

on_docker_provider() {
  MANAGERS=$(realpath "$1")
  export MANAGERS
  shift
  for file in {core,bootstrap,control-plane,docker}{,.yaml}; do
    [ -f "$MANAGERS/$file" ] || fail "$MANAGERS holds no $file"
  done
  # The Docker provider's Deployment names no command.
  tar -C "$MANAGERS" --dereference -c core bootstrap control-plane docker |
    docker import --change 'ENTRYPOINT ["/docker"]' - capi-harness/managers:local >/dev/null
  mkdir "$VOLUMES"
  local as=()
  if [ -n "${UNROUTABLE:-}" ]; then
    # As on macOS and WSL, the harness then reaches only ports that are published on loopback.
    iptables --append OUTPUT --match owner --gid-owner 4242 ! --out-interface lo --jump DROP
    as=(setpriv --regid 4242 --clear-groups)
  fi
  for scenario in "${@:-lifecycle}"; do
    rm -rf "${artifacts:?}/$scenario"
    INSTALLED=v1.13.1
    [ "$scenario" != provider-upgrade ] || INSTALLED=v1.13.0
    export INSTALLED
    "${as[@]}" capi-harness run --config "$here/lifecycle.yaml" --artifacts "$artifacts/$scenario" --exact "$scenario"
  done
}

case ${1:-} in
  "" | --short)
    on kind kind installed
    on container container kubeadm-checks
    if [ $# = 0 ]; then
      PROBE_BLOCK_STORAGE_CLASS=block on kind probes probes
      on kind first installed &
      on kind second installed
      wait $!
    fi
    ;;
  --probes) PROBE_BLOCK_STORAGE_CLASS=block on kind probes probes ;;
  --k3s) K3S=$(realpath "${2:?name the k3s binary}") on container k3s k3s-checks ;;
  *) on_docker_provider "$@" ;;
esac

[ ! -e "$KUBECONFIG" ] || fail "the user's kubeconfig was written"
# kind shares this network between its clusters, and never removes it.
docker network rm kind >/dev/null
left=$(docker ps --all --format '{{.Names}}' && docker volume ls --quiet && docker network ls --filter type=custom --quiet)
[ -z "$left" ] || fail "these are left: $left"
say "passed in $SECONDS s, and nothing is left"
