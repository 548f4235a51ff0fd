#!/usr/bin/env bash
# Builds an image of Debian 12 with systemd, PostgreSQL and the packages' dependencies, unless it is
# there, and prints its name. It needs root.
# Usage: build_image.sh DEB...
set -euo pipefail
# shellcheck source=tests/support/debian.sh
source "$(dirname "$0")/../support/debian.sh"
depends=$(for package in "$@"; do dpkg-deb --field "$package" Depends; done | sort | paste -sd,)
name=drover-test-host:$(cat "$0" - <<<"$depends" | sha256sum | cut -c1-12)
if ! docker image inspect "$name" >/dev/null 2>&1; then
  bootstrap_debian
  DEBIAN_FRONTEND=noninteractive LC_ALL=C.UTF-8 chroot "$root" apt-get -qy --no-install-recommends \
    satisfy "systemd-sysv, dbus, postgresql, $depends"
  chroot "$root" apt-get clean
  rm "$root/usr/sbin/policy-rc.d"
  # These would act on the machine that runs the test.
  chroot "$root" systemctl mask systemd-sysctl systemd-binfmt systemd-modules-load getty.target
  tar -C "$root" -c . | docker import --change 'ENV PATH=/usr/sbin:/usr/bin' - "$name"
fi >&2
echo "$name"
