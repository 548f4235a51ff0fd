#!/usr/bin/env bash
# Measures Drover and its peers on the same work, for docs/internals/performance.md.
# Usage: bench/run.sh [--traces FOLDER] [--only NAME,...] [--times N] [SECTION]...
#
# It needs root, for Slurm and for the network namespace, and micromamba, for Nomad. Clusters are
# made under TMPDIR, which must be on a real disk for commits to cost what they do in production.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/../scripts/setup.sh"
cache=${XDG_CACHE_HOME:-$HOME/.cache}/drover-bench

if [[ $EUID -ne 0 ]]; then
  echo "Run this as root." >&2
  exit 1
fi
{
  install_for_build
  install_packages "${TEST_PACKAGES[@]}" munge slurmctld slurmd slurm-client time
  build release ON
  [[ -x $cache/nomad/bin/nomad ]] ||
    micromamba create --quiet --yes --prefix "$cache/nomad" --channel conda-forge nomad=1.11
  [[ -x $cache/kubectl/bin/kubectl ]] || micromamba create --quiet --yes \
    --prefix "$cache/kubectl" --channel conda-forge kubernetes-client=1.34
  "$PYTHON" -m venv --system-site-packages "$cache/venv"
  "$cache/venv/bin/pip" install --quiet --disable-pip-version-check hyperqueue==0.27.0 playwright \
    optuna==4.8.0 scikit-learn
} >&2

export PATH=$cache/nomad/bin:$cache/kubectl/bin:$PATH
export PYTHONPATH=$ROOT:$ROOT/build/python PYTHONDONTWRITEBYTECODE=1
export OMP_NUM_THREADS=1
ulimit -n "$(ulimit -Hn)"
# Nothing in there has a route out, and nothing outlives it. Slurm needs the second address.
# shellcheck disable=SC2016
exec unshare --net --pid --kill-child --mount-proc bash -ec '
  ip link set lo up
  ip link add near type veth peer name far
  ip address add 192.0.2.1/24 dev near
  ip link set near up
  ip link set far up
  "$@"
  exit $?' bash "$cache/venv/bin/python" -m bench.suite "$@"
