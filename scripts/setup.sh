# shellcheck shell=bash disable=SC2034
# Installing and building, for the scripts that source this file.
#
# Debian 12 and 13 build with their own packages, and any other Linux with a conda-forge environment.
# DROVER_TOOLCHAIN=conda chooses that on Debian too.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# Debian's Python, which sees Debian's packages whatever else is on the PATH.
PYTHON=/usr/bin/python3
# The conda environment in use, if any.
ENVIRONMENT=

if [[ -z ${DROVER_TOOLCHAIN:-} ]]; then
  DROVER_TOOLCHAIN=conda
  if grep -qsx ID=debian /etc/os-release && grep -qxE 'VERSION_ID="1[23]"' /etc/os-release; then
    DROVER_TOOLCHAIN=debian
  fi
elif [[ $DROVER_TOOLCHAIN != conda && $DROVER_TOOLCHAIN != debian ]]; then
  echo "DROVER_TOOLCHAIN must be conda or debian." >&2
  exit 2
fi

BUILD_PACKAGES=(
  g++ cmake ninja-build pkgconf ccache mold protobuf-compiler protobuf-compiler-grpc libgrpc++-dev
  libprotobuf-dev libabsl-dev libpq-dev libspdlog-dev libssl-dev libyaml-cpp-dev libcli11-dev
  nlohmann-json3-dev libcurl4-openssl-dev libarchive-dev libre2-dev libjemalloc-dev tzdata
  zlib1g-dev libsodium-dev libcrypt-dev libboost-dev postgresql python3-sklearn
)

TEST_PACKAGES=(
  catch2 python3-pytest python3-pytest-xdist python3-grpcio python3-protobuf python3-yaml
  python3-jwt python3-cryptography python3-jsonschema python3-venv python3-torch python3-fusepy
  busybox-static openssh-client openssh-server nftables chromium fonts-dejavu-core curl git iproute2
  containernetworking-plugins openssl
)
DOCKER_PACKAGES=(docker.io)
# Debian 13 has renamed the one and split the other.
if grep -qsx 'VERSION_ID="13"' /etc/os-release; then
  TEST_PACKAGES[0]=libcatch2-dev
  DOCKER_PACKAGES+=(docker-cli)
fi

step() { printf '\n==> [%dm%02ds] %s\n' $((SECONDS / 60)) $((SECONDS % 60)) "$*"; }

as_root() {
  if [[ $EUID -eq 0 ]]; then "$@"; else sudo "$@"; fi
}

# Those of these Debian packages that are missing.
install_packages() {
  local package missing=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  [[ ${#missing[@]} -gt 0 ]] || return 0
  if ! command -v apt-get >/dev/null; then
    echo "This needs Debian's packages: ${missing[*]}" >&2
    return 1
  fi
  if [[ $EUID -ne 0 ]] && ! command -v sudo >/dev/null; then
    echo "Run this as root, or with DROVER_TOOLCHAIN=conda, or have root install: ${missing[*]}" >&2
    return 1
  fi
  step "Installing ${missing[*]}"
  as_root apt-get -qq update
  as_root env DEBIAN_FRONTEND=noninteractive apt-get -q -y -o DPkg::Lock::Timeout=300 \
    --no-install-recommends install "${missing[@]}"
}

# Prints the folder of the environment in packaging/conda/NAME.yml, and makes it if it is missing.
conda_environment() {
  local file=$ROOT/packaging/conda/$1.yml folder=${XDG_CACHE_HOME:-$HOME/.cache}/drover tool
  # Root runs PostgreSQL as another user, who could not get into root's home.
  [[ $EUID -ne 0 ]] || folder=/var/cache/drover-build
  folder+=/$1-$(sha256sum <"$file" | cut -c1-8)
  if [[ ! -e $folder/.complete ]]; then
    if ! tool=$(type -P micromamba || type -P mamba || type -P conda); then
      echo "On this system Drover is built with packages from conda-forge. Install micromamba," >&2
      echo "mamba or conda, and run this again." >&2
      return 1
    fi
    step "Making the environment $folder"
    rm -rf "$folder"
    (umask 022 && "$tool" env create --yes --prefix "$folder" --file "$file") || return
    touch "$folder/.complete"
  fi >&2
  echo "$folder"
}

use_conda() {
  ENVIRONMENT=$(conda_environment build)
  PYTHON=$ENVIRONMENT/bin/python3
  export PATH=$ENVIRONMENT/bin:$PATH CONDA_PREFIX=$ENVIRONMENT
}

install_for_build() {
  if [[ $DROVER_TOOLCHAIN == conda ]]; then
    use_conda
  else
    install_packages "${BUILD_PACKAGES[@]}"
    # An environment of the user's would lend the build its libraries, and the example its Python.
    [[ -z ${CONDA_PREFIX:-} ]] || PATH=/usr/bin:$PATH
    unset CONDA_PREFIX
  fi
}

# build PRESET TESTS, where TESTS is ON or OFF. DROVER_PRESET takes the place of "release".
build() {
  local preset=$1 flags=(-DDROVER_TESTS="$2" -DDROVER_CONDA_PREFIX="$ENVIRONMENT")
  [[ $preset != release ]] || preset=${DROVER_PRESET:-release}
  [[ -z $ENVIRONMENT ]] || flags+=(-DCMAKE_CXX_COMPILER="$ENVIRONMENT/bin/c++")
  step "Building (some 15 minutes on two cores, the first time)"
  # What CMake has found with another toolchain is of no use.
  local folder=$ROOT/build
  case $1 in
    release) ;;
    package) folder+=/portable ;;
    *) folder+=-$1 ;;
  esac
  grep -qsx "DROVER_CONDA_PREFIX:PATH=$ENVIRONMENT" "$folder/CMakeCache.txt" || flags+=(--fresh)
  (cd "$ROOT" && cmake --preset "$preset" "${flags[@]}" --log-level=WARNING >/dev/null &&
    cmake --build --preset "$preset" --parallel "$(nproc)")
}
