#!/bin/sh
set -e
part=@part@
# The master's keys stay: its database is of little use without them.
if [ "$1" = purge ]; then
  rm -f "/etc/drover/$part.yaml"
  [ ! -d /etc/drover ] || rmdir --ignore-fail-on-non-empty /etc/drover
  [ "$part" != agent ] || rm -rf --one-file-system /var/lib/drover-agent
fi
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
fi
