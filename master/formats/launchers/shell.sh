# shellcheck shell=sh
# Serves SSH on DROVER_PORT, to whoever has the private half of DROVER_AUTHORIZED_KEY.
set -e
sshd=$(PATH=$PATH:/usr/sbin command -v sshd) || { echo "a shell needs OpenSSH's sshd" && exit 127; }
own=$(mktemp -d)
trap 'rm -rf "$own"' EXIT
trap 'exit 143' TERM
prepare_sshd "$own" "$DROVER_AUTHORIZED_KEY"
echo "sshd takes logins as $(id -un)"
"$sshd" -De -f "$own/sshd_config" -o "ListenAddress 127.0.0.1:$DROVER_PORT" &
wait $!
