# shellcheck shell=sh
# find_determined_master [FOLDER] exports what det and the SDK need to call the master as the job's
# owner. The master's certificate goes into FOLDER.
find_determined_master() {
  if [ -n "${DROVER_MASTER_CA:-}" ] && [ -z "${DET_MASTER_CERT_FILE:-}" ] &&
    DET_MASTER_CERT_FILE=$(mktemp -p "${1:-${TMPDIR:-/tmp}}"); then
    echo "$DROVER_MASTER_CA" >"$DET_MASTER_CERT_FILE"
    export DET_MASTER_CERT_FILE
  fi
  # Only the leader listens.
  for url in $DROVER_MASTER_URLS; do
    if [ -z "${DET_MASTER:-}" ] && [ "$url" != "$DROVER_MASTER_URLS" ] &&
      bash -c 'host=${1%:*}; : <"/dev/tcp/${host//[][]/}/${1##*:}"' bash "${url#*://}" 2>/dev/null; then
      DET_MASTER=$url
    fi
  done
  DET_TASK_ID=$(printf '%08d-0000-4000-8000-%012d' $((DROVER_JOB_ID % 100000000)) "$DROVER_JOB_ID")
  export DET_TASK_ID DET_MASTER="${DET_MASTER:-${DROVER_MASTER_URLS%% *}}"
  if [ -n "${DROVER_USER_TOKEN:-}" ] && [ -z "${DET_USER:-}" ]; then
    export DET_USER="$DROVER_USER" DET_USER_TOKEN="$DROVER_USER_TOKEN"
  fi
}
