# shellcheck shell=sh
# prepare_sshd FOLDER AUTHORIZED_KEY writes FOLDER/sshd_config, with DROVER_SSH_KEY as FOLDER/key.
# Sessions get this task's variables and working directory, which sshd would take away.
prepare_sshd() (
  umask 077
  printf '%s\n' "$DROVER_SSH_KEY" >"$1/key"
  printf '%s\n' "${2:-$(ssh-keygen -yf "$1/key")}" >"$1/authorized_keys"
  [ "$(id -u)" != 0 ] || mkdir -p /run/sshd
  export DROVER_WORK_DIR="$PWD"
  unset TERM SHELL PWD OLDPWD DROVER_SSH_KEY
  [ -w "${HOME:-}" ] || unset HOME
  # shellcheck disable=SC2016
  {
    sh -c 'export -p'
    echo 'cd "$DROVER_WORK_DIR"; SHELL=$(command -v bash || echo "$SHELL")'
    echo '[ -z "${SSH_ORIGINAL_COMMAND:-}" ] || exec "$SHELL" -c "$SSH_ORIGINAL_COMMAND"'
    echo 'exec "$SHELL"'
  } >"$1/enter"
  {
    printf '%s\n' "HostKey $1/key" "AuthorizedKeysFile $1/authorized_keys" "PidFile none" \
      "ForceCommand sh $1/enter" "AllowUsers $(id -un)" "StrictModes no" "UsePAM no" \
      "AuthenticationMethods publickey"
    for server in /usr/lib/openssh /usr/libexec/openssh /usr/lib/ssh; do
      [ ! -x $server/sftp-server ] || { echo "Subsystem sftp $server/sftp-server" && break; }
    done
  } >"$1/sshd_config"
)
