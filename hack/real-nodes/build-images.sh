#!/usr/bin/env bash
# Builds node images for two Kubernetes minors and a balancer image, with no image registry.
#
#   capi-harness/node:vOLD and :vNEW   run under kind, under the Docker provider, and as `container` management
#   capi-harness/haproxy:local         the Docker provider's balancer
#
# Both node images share one layer, which holds both kubelets and every pod image. They are rebuilt only when a file
# in this folder changes. `--fetch` stops after the downloads, which need a network while the rest does not.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=packages.sh
. "$here/packages.sh"

recipe=$(cd "$here" && find build-images.sh packages.sh node pods -type f | sort | xargs cat | sha256sum | cut -c1-16)
root=$CACHE/debian/root

fetch() {
  host_packages mmdebstrap:mmdebstrap
  for version in "$OLD" "$NEW"; do
    conda_packages "$version" "kubernetes-server=$version" "kubernetes-node=$version" "kubernetes-client=$version"
  done
  conda_packages tools kubernetes-kind=0.31.0 coredns=1.8.4
  debian_packages trixie etcd-server
  debian_packages sid etcd-server
  [ -d "$root" ] && return
  rm -rf "$root.part"
  mmdebstrap --quiet --variant=essential --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    --include=systemd,dbus,containerd,runc,containernetworking-plugins,iptables,iproute2,conntrack,ethtool,kmod \
    --include=procps,mount,mawk,haproxy,busybox-static bookworm "$root.part" "$(debian_mirror)"
  mv "$root.part" "$root"
}

# with_libraries FOLDER FILE...: copies files of the Debian root into an image's folder, with all that they load.
with_libraries() {
  local folder=$1
  shift
  mkdir -p "$folder"
  { printf '%s\n' "$@" && chroot "$root" ldd "$@" | grep -o '/[^ ]* (0x' | cut -d' ' -f1; } | sort -u | cut -c2- |
    tar -C "$root" --dereference --hard-dereference -cT - | tar -C "$folder" -x
}

# program FOLDER FILE [NAME]: puts a program on an image's PATH.
program() { install -D "$2" "$1/usr/local/bin/${3:-$(basename "$2")}"; }

# A folder with the ELF loader, which conda-forge's programs need, and with busybox for the wrappers.
new_image() {
  local folder
  folder=$(mktemp -d -p "$work")
  chmod 755 "$folder"
  with_libraries "$folder" /usr/bin/getent
  install -D "$root/bin/busybox" "$folder/bin/busybox"
  for applet in $(chroot "$root" busybox --list); do [ -e "$folder/bin/$applet" ] || ln -s busybox "$folder/bin/$applet"; done
  mkdir -m 1777 "$folder/tmp"
  echo "$folder"
}

# archive FOLDER ENTRYPOINT NAME...: makes a one-layer image archive. Pod images bear the names that kubeadm asks for,
# so they never enter the engine, where they would pass for the real ones.
archive() {
  local folder=$1 entrypoint=$2 parts names
  shift 2
  parts=$(mktemp -d -p "$work")
  tar -C "$folder" -cf "$parts/layer.tar" .
  printf '{"architecture":"amd64","os":"linux","config":{"Env":["PATH=/usr/local/bin:/usr/sbin:/bin"],"Entrypoint":%s},
    "rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' "$entrypoint" "$(sha256sum <"$parts/layer.tar" | cut -d' ' -f1)" >"$parts/config.json"
  names=$(printf '"%s",' "$@")
  echo "[{\"Config\":\"config.json\",\"Layers\":[\"layer.tar\"],\"RepoTags\":[${names%,}]}]" >"$parts/manifest.json"
  tar -C "$parts" -cf "$work/overlay/archives/$(basename "$parts").tar" config.json layer.tar manifest.json
  rm -rf "$parts" "$folder"
}

# named VERSION COMPONENT: the image that this kubeadm asks for.
named() { "$CACHE/conda/$1/bin/kubeadm" config images list --kubernetes-version "v$1" | grep "/$2:"; }

pod_images() {
  local folder version component etcd suite
  for version in "$OLD" "$NEW"; do
    for component in kube-apiserver kube-controller-manager kube-scheduler kube-proxy; do
      folder=$(new_image)
      program "$folder" "$CACHE/conda/$version/bin/$component"
      if [ $component = kube-proxy ]; then
        # shellcheck disable=SC2046
        with_libraries "$folder" /usr/sbin/{xtables-nft-multi,conntrack} $(cd "$root" && printf '/%s ' usr/lib/*/xtables/*.so)
        for link in ip{,6}tables{,-save,-restore}; do ln -s xtables-nft-multi "$folder/usr/sbin/$link"; done
      fi
      archive "$folder" null "$(named "$version" $component)"
    done
  done
  archive "$(new_image)" '["sleep","2147483647"]' "$(named $OLD pause)" "$(named $NEW pause)" docker.io/rancher/mirrored-pause:3.6
  archive "$(new_image)" null docker.io/capi-harness/busybox:local

  # One CoreDNS, under the tags of both minors.
  folder=$(new_image)
  program "$folder" "$CACHE/conda/tools/bin/coredns" coredns.real
  program "$folder" "$here/pods/coredns"
  archive "$folder" '["coredns"]' "$(named $OLD coredns)" "$(named $NEW coredns)"

  # Two etcds under their true versions. The older one also stands in where kubeadm is left to choose.
  etcd=$(named $NEW etcd)
  for suite in trixie sid; do
    folder=$(new_image)
    program "$folder" "$CACHE/debian/$suite/usr/bin/etcd" etcd.real
    program "$folder" "$here/pods/etcd"
    local names=("${etcd%:*}:$(etcd_tag $suite)")
    [ $suite = sid ] || names+=("$etcd" "$(named $OLD etcd)" docker.io/capi-harness/etcd:local)
    archive "$folder" null "${names[@]}"
  done
}

node_images() {
  mkdir -p "$work/overlay/archives"
  pod_images
  cp -r "$here/node/." "$work/overlay"
  for version in "$OLD" "$NEW"; do
    install -D -t "$work/overlay/kind/v$version" "$CACHE/conda/$version/bin/"{kubeadm,kubelet}
  done
  program "$work/overlay" "$CACHE/conda/$NEW/bin/kubectl"
  sed -i "s,@PAUSE@,$(named $NEW pause)," "$work/overlay/etc/containerd/config.toml"

  cp -a "$root" "$work/root"
  cp -rl --remove-destination "$work/overlay/." "$work/root"
  unshare --mount --pid --fork --mount-proc="$work/root/proc" chroot "$work/root" /usr/local/bin/finish-image
  tar -C "$work/root" -c . | docker import --change 'ENTRYPOINT ["/usr/local/bin/entrypoint"]' --change 'STOPSIGNAL SIGRTMIN+3' \
    --change 'ENV container=docker PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' - capi-harness/node:base >/dev/null
  for version in "$OLD" "$NEW"; do
    docker run --name "capi-harness-$recipe" --network none --entrypoint use-kubernetes capi-harness/node:base "v$version"
    docker commit --change 'ENTRYPOINT ["/usr/local/bin/entrypoint"]' --change 'CMD []' --change "LABEL recipe=$recipe" \
      "capi-harness-$recipe" "capi-harness/node:v$version" >/dev/null
    docker rm "capi-harness-$recipe" >/dev/null
  done
}

balancer_image() {
  local folder
  folder=$(new_image)
  with_libraries "$folder" /usr/sbin/haproxy
  program "$folder" "$here/pods/haproxy"
  mkdir -p "$folder/usr/local/etc/haproxy"
  printf 'defaults\n  timeout client 1s\nfrontend waiting\n  bind 127.0.0.1:6444\n' >"$folder/usr/local/etc/haproxy/haproxy.cfg"
  printf 'global\n  no strict-limits\n' >"$folder/usr/local/etc/haproxy/limits.cfg"
  tar -C "$folder" -c . | docker import --change 'ENV PATH=/usr/local/bin:/bin' - capi-harness/haproxy:local >/dev/null
}

fetch
[ "${1:-}" = --fetch ] && exit
[ "$(docker image inspect --format '{{.Config.Labels.recipe}}' "capi-harness/node:v$NEW" 2>/dev/null)" = "$recipe" ] && exit
say "building the images"
work=$(mktemp -d -p "$CACHE")
trap 'rm -rf "$work"' EXIT
balancer_image
node_images
