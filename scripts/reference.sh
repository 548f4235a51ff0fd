#!/usr/bin/env bash
# Prints docs/reference/settings.md, from the programs' own declarations.
# Usage: scripts/reference.sh [FOLDER_OF_PROGRAMS]
set -euo pipefail
programs=${1:-$(dirname "$0")/../build/bin}

cat <<'END'
# Settings

<!-- Made by scripts/reference.sh. -->

Both programs read their file, then variables, then flags. The key `db.ssl_mode` is also
`DROVER_DB_SSL_MODE`, `DET_DB_SSL_MODE` and `--db-ssl-mode`, and a list or a map is given as YAML. The
default files are in `/etc/drover`. `--check` prints the effective settings with secrets hidden, or
every error. [Operating](../operating/cluster.md#changing-settings) says which need a restart.

## Master

END
"$programs/drover-master" --reference
printf '\n## Agent\n\n'
"$programs/drover-agent" --reference
