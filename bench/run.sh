#!/usr/bin/env bash
# Measures start latency and job throughput on a fresh local cluster with 32 slots.
# The cluster's folder is made under TMPDIR, which must be on a real disk for commits to cost
# what they do in production.
set -euo pipefail
bin=$(cd "$(dirname "$0")/.." && pwd)/build/bin
if [[ ! -x $bin/drover-bench ]]; then
  echo "Run scripts/test.sh first: it builds the benchmark." >&2
  exit 1
fi
dir=$(mktemp -d)
trap '"$bin/drover" down --dir "$dir" >/dev/null; rm -rf "$dir"' EXIT
"$bin/drover" up --dir "$dir" --agents 1 --slots 32 --detach >/dev/null
env -u DROVER_MASTER -u DROVER_TOKEN DROVER_CONFIG="$dir/client.yaml" "$bin/drover-bench"
