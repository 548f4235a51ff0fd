#!/usr/bin/env bash
# Installs what is missing, builds Drover and runs every test.
# Usage: scripts/test.sh [--preset asan|tsan] [--full] [PYTEST_ARGUMENT]...
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

cache=${XDG_CACHE_HOME:-$HOME/.cache}/drover-test
preset=release
build_dir=$ROOT/build
if [[ ${1:-} == --preset ]]; then
  preset=$2
  [[ $preset == release ]] || build_dir+=-$preset
  shift 2
fi

# from_conda FOLDER PACKAGE... Without micromamba, the tests that need them are skipped.
from_conda() {
  if [[ ! -d $cache/$1/bin ]] && command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$cache/$1" --channel conda-forge "${@:2}"
  fi
}

# make_venv FOLDER FLAG... One that another toolchain's Python has made is of no use.
make_venv() {
  [[ $cache/$1/bin/python -ef $PYTHON ]] || rm -rf "${cache:?}/$1"
  "$PYTHON" -m venv "${@:2}" "$cache/$1"
}

packages=("${TEST_PACKAGES[@]}")
unit_tests=()
full=false
if [[ ${1:-} == --full ]]; then
  full=true
  unit_tests=('*')
  packages+=(debootstrap prometheus)
  set -- -m '' "${@:2}"
  from_conda servers seaweedfs opensearch
  PATH+=:$cache/servers/bin
  "$ROOT/scripts/package.sh"
fi
install_for_build
if [[ $DROVER_TOOLCHAIN == debian ]]; then
  command -v docker >/dev/null || packages+=("${DOCKER_PACKAGES[@]}")
  command -v containerd >/dev/null || packages+=(containerd)
  install_packages "${packages[@]}"
else
  tools=$(conda_environment test)
  PYTHON=$tools/bin/python3
  PATH+=:$tools/bin
fi

install_clients() {
  make_venv determined --system-site-packages
  "$cache/determined/bin/pip" install --quiet --disable-pip-version-check \
    determined==0.38.1 tensorboard==2.19.0 'numpy<2; python_version<"3.13"' jupyterlab \
    websocket-client playwright pandas pathspec wheel py-spy
  make_venv clouds
  "$cache/clouds/bin/pip" install --quiet --disable-pip-version-check \
    'moto[ec2]==5.2.7' flask flask-cors google-api-python-client
  make_venv kubeflow
  "$cache/kubeflow/bin/pip" install --quiet --disable-pip-version-check \
    kubeflow==0.5.0 kubeflow-training==1.9.4 kubernetes==35.0.0
  from_conda grpcurl grpcurl
  from_conda kubernetes kubernetes-{server,node,client}=1.34 kubernetes-helm etcd
}
# The downloads overlap with the build.
install_clients &
clients=$!
build "$preset" ON
step "Installing the clients that the tests use"
wait "$clients"
PATH+=:$cache/grpcurl/bin

if [[ $preset == tsan ]]; then
  reports=$(mktemp -d)
  chmod 1777 "$reports" # Some tests run the programs as other users.
  TSAN_OPTIONS="exitcode=0 log_path=$reports/planted" "$build_dir/bin/drover-planted-race"
  "$PYTHON" "$ROOT/tests/races/sift.py" "$reports"/planted.* >/dev/null && exit 1
  export TSAN_OPTIONS="exitcode=0 log_path=$reports/report"
fi

step "Unit tests"
"$build_dir/bin/drover-unit-tests" "${unit_tests[@]}"
step "Scheduler tests"
"$build_dir/bin/drover-scheduler-tests"
step "Fault simulation"
"$build_dir/bin/drover-simulation"
step "End-to-end tests"
cd "$ROOT"
DROVER_BUILD=$build_dir "$PYTHON" -m pytest -n 3 --dist loadgroup "$@"
if $full; then
  # The packages are built with other versions of the libraries.
  step "The ordinary end-to-end tests, on the packaged programs and the oldest PostgreSQL"
  oldest=$(conda_environment postgres)/bin
  unpacked=$(mktemp -d)
  trap 'rm -rf "$unpacked"' EXIT
  chmod 755 "$unpacked"
  tar -xf build/packages/drover-*-linux-*.tar.gz -C "$unpacked" --strip-components 1
  cp -rn "$build_dir"/{bin,python,fake-nvml,libshifted-clock.so} "$unpacked"
  PATH=$oldest:$PATH DROVER_TEST_INITDB=$oldest/initdb DROVER_BUILD=$unpacked \
    "$PYTHON" -m pytest -n 3 --dist loadgroup "$@" -m 'not full'
fi
[[ $preset != tsan ]] || "$PYTHON" tests/races/sift.py "$reports"/report.*
