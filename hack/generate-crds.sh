#!/usr/bin/env bash
# Regenerates crds/ from the types in src/api.
set -euo pipefail
cd "$(dirname "$0")/.."
mkdir -p crds
cargo run --quiet --example generate-crds
