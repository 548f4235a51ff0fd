#!/bin/sh
set -e
[ "$1" = configure ] || exit 0
part=@part@
group=root
if [ "$part" = master ]; then
  group=drover
  adduser --quiet --system --group --no-create-home --home /var/lib/drover drover
  install -d -o drover -g drover -m 700 /var/lib/drover
fi
# The settings may come to hold secrets, and an upgrade never touches them.
mkdir -p /etc/drover
[ -e "/etc/drover/$part.yaml" ] ||
  install -g "$group" -m 640 "/usr/share/drover/$part.yaml" /etc/drover
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  deb-systemd-invoke try-restart "drover-$part.service"
fi
