# shellcheck shell=bash
export FROM_HOOK=hooked
