# shellcheck shell=bash
# Installing and building, for the scripts that source this file.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# Debian's Python, which sees Debian's packages whatever else is on the PATH.
PYTHON=/usr/bin/python3

# Each entry is a Debian 12 package, and how to tell on another system that its content is there.
# shellcheck disable=SC2034
BUILD_PACKAGES=(
  g++:program:g++ cmake:program:cmake ninja-build:program:ninja pkg-config:program:pkg-config
  ccache:optional: mold:optional:
  protobuf-compiler:program:protoc protobuf-compiler-grpc:program:grpc_cpp_plugin
  libgrpc++-dev:header:grpcpp/grpcpp.h libprotobuf-dev:header:google/protobuf/message.h
  libabsl-dev:header:absl/status/status.h libpqxx-dev:header:pqxx/pqxx
  libspdlog-dev:header:spdlog/spdlog.h libssl-dev:header:openssl/sha.h
  libyaml-cpp-dev:header:yaml-cpp/yaml.h libcli11-dev:header:CLI/CLI.hpp
  nlohmann-json3-dev:header:nlohmann/json.hpp libcurl4-openssl-dev:header:curl/curl.h
  libarchive-dev:header:archive.h libre2-dev:header:re2/re2.h
  libjemalloc-dev:header:jemalloc/jemalloc.h libmnl-dev:header:libmnl/libmnl.h tzdata:optional:
  zlib1g-dev:header:zlib.h libargon2-dev:header:argon2.h libsystemd-dev:header:systemd/sd-daemon.h
  libboost-dev:header:boost/beast.hpp postgresql-15:server:initdb
  libjs-chart.js:file:/usr/share/javascript/chart.js/chart.min.js python3-sklearn:module:sklearn
)

# shellcheck disable=SC2034
TEST_PACKAGES=(
  catch2:header:catch2/catch.hpp python3-pytest:module:pytest python3-pytest-xdist:module:xdist
  python3-grpcio:module:grpc python3-protobuf:module:google.protobuf python3-yaml:module:yaml
  busybox-static:program:busybox python3-jwt:module:jwt python3-cryptography:module:cryptography
  python3-jsonschema:module:jsonschema python3-venv:module:ensurepip python3-torch:module:torch
  openssh-client:program:ssh openssh-server:program:sshd nftables:program:nft
  chromium:program:chromium fonts-dejavu-core:optional: curl:program:curl git:program:git
  iproute2:program:ip containernetworking-plugins:optional: openssl:program:openssl
)

# shellcheck disable=SC2034
PACKING_PACKAGES=(dpkg-dev:program:dpkg-shlibdeps file:program:file)

step() { printf '\n==> [%dm%02ds] %s\n' $((SECONDS / 60)) $((SECONDS % 60)) "$*"; }

as_root() {
  if [[ $EUID -eq 0 ]]; then "$@"; else sudo "$@"; fi
}

is_debian_12() { grep -qx 'ID=debian' /etc/os-release && grep -qx 'VERSION_ID="12"' /etc/os-release; } 2>/dev/null

is_present() {
  local package kind name
  IFS=: read -r package kind name <<<"$1"
  if is_debian_12; then
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]]
    return
  fi
  case $kind in
    program) command -v "$name" ;;
    header) [[ -e /usr/include/$name || -e /usr/local/include/$name ]] || compgen -G "/usr/include/*/$name" ;;
    file) [[ -e $name || -e /usr/local${name#/usr} ]] ;;
    module) "$PYTHON" -c "import $name" ;;
    server) command -v "$name" || compgen -G "/usr/lib/postgresql/*/bin/$name" || compgen -G "/usr/pgsql-*/bin/$name" ;;
  esac >/dev/null 2>&1
}

install_packages() {
  local entry missing=()
  for entry in "$@"; do
    is_present "$entry" || missing+=("${entry%%:*}")
  done
  [[ ${#missing[@]} -gt 0 ]] || return 0
  if ! is_debian_12; then
    echo "This is not Debian 12, so nothing is installed for you. Install the equivalents of" >&2
    echo "these Debian packages, and run this again: ${missing[*]}" >&2
    return 1
  fi
  if [[ $EUID -ne 0 ]] && ! command -v sudo >/dev/null; then
    echo "Run this as root, or have root install: ${missing[*]}" >&2
    return 1
  fi
  step "Installing ${missing[*]}"
  as_root apt-get -qq update
  as_root env DEBIAN_FRONTEND=noninteractive apt-get -q -y -o DPkg::Lock::Timeout=300 \
    --no-install-recommends install "${missing[@]}"
}

# build PRESET TESTS, where TESTS is ON or OFF.
build() {
  step "Building (a few minutes the first time)"
  (cd "$ROOT" && cmake --preset "$1" -DDROVER_TESTS="$2" --log-level=WARNING >/dev/null &&
    cmake --build --preset "$1" --parallel "$(nproc)")
}
