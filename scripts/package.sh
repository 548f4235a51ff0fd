#!/usr/bin/env bash
# Builds the Debian packages into build/packages.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

install_packages "${BUILD_PACKAGES[@]}" "${PACKING_PACKAGES[@]}"
build release OFF
step "Packing"
cpack --config "$ROOT/build/CPackConfig.cmake" -B "$ROOT/build/packages"
