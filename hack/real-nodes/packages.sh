# shellcheck shell=bash
# Fetches packages from Debian and conda-forge into the cache. Sourced.

CACHE=${CAPI_HARNESS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/capi-harness}/real-nodes
OLD=1.33.4
NEW=1.34.3

say() { echo "real-nodes: $*" >&2; }

# Status 3, as for the harness itself, means that the environment is not fit.
unfit() {
  say "$*"
  exit 3
}

# conda_packages NAME SPEC...: installs them in $CACHE/conda/NAME, once.
conda_packages() {
  local folder=$CACHE/conda/$1
  shift
  [ -e "$folder/.complete" ] && return
  command -v micromamba >/dev/null || unfit "micromamba is not installed; it fetches Kubernetes from conda-forge"
  rm -rf "$folder"
  micromamba create --quiet --yes --no-deps --prefix "$folder" --channel conda-forge "$@" >&2
  touch "$folder/.complete"
}

# debian_packages SUITE PACKAGE...: unpacks them in $CACHE/debian/SUITE, once, and installs nothing.
debian_packages() {
  local suite=$1 folder=$CACHE/debian/$1 package
  shift
  local apt=(apt-get -qq -o "Dir::Etc::SourceList=$folder/sources.list" -o Dir::Etc::SourceParts=/dev/null
    -o "Dir::State::Lists=$folder/apt" -o "Dir::Cache=$folder/apt" -o Dir::State::Status=/dev/null -o APT::Sandbox::User=root)
  for package; do
    [ -e "$folder/$package.unpacked" ] && continue
    mkdir -p "$folder/apt/partial"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(debian_mirror) $suite main" >"$folder/sources.list"
    "${apt[@]}" update
    (cd "$folder/apt" && "${apt[@]}" download "$package" && dpkg -x "${package}"_*.deb .. && rm "${package}"_*.deb)
    touch "$folder/$package.unpacked"
  done
}

# The one that this machine uses itself.
debian_mirror() {
  # shellcheck disable=SC2016
  apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m1 '/debian/$'
}

# host_packages PROGRAM:PACKAGE...: installs the packages whose program is missing.
host_packages() {
  local pair missing=()
  for pair; do command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}"); done
  [ ${#missing[@]} = 0 ] && return
  apt-get -qq update || true # A third party's source may be out of reach.
  DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "${missing[@]}" >&2
}

# etcd_tag SUITE: the image tag that tells the true version of that suite's etcd.
etcd_tag() { "$CACHE/debian/$1/usr/bin/etcd" --version | awk '$1 == "etcd" { print $3 "-0" }'; }
