#!/bin/bash
# Machines for providers to start. Each is a folder here, in which a real agent boots.
# Usage: machines.sh FOLDER start|list|stop, with $INSTANCE
set -eu
root=$1
home=$root/${INSTANCE:-}
case $2 in
  start)
    if [[ -e $root/.refusal ]]; then
      cat "$root/.refusal" >&2
      exit 1
    fi
    echo "$INSTANCE" >>"$root/.launches"
    mkdir "$home"
    cat >"$home/boot"
    [[ ! -e $root/.duds ]] || exit 0
    # shellcheck disable=SC2317
    systemctl() {
      [[ $1 == restart ]] || return 0
      exec drover-agent --config-file "$AGENT_FILE"
    }
    export -f systemctl
    cd "$home"
    PATH=$root/.bin:$PATH AGENT_FILE=$home/agent.yaml DROVER_STATE_DIR=$home/state \
      setsid bash boot &>log &
    echo $! >pid
    while [[ -e $root/.slow ]]; do sleep 0.05; done
    ;;
  list) ls "$root" ;;
  stop)
    if [[ -e $home/pid ]] && kill -KILL "$(<"$home/pid")"; then
      "$root/.bin/drover-agent" --state-dir "$home/state" --stop-tasks || true
    fi
    rm -rf "$home"
    ;;
esac
