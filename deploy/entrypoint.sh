#!/bin/sh
# Runs `eigenwatch "$@"`, after making the container's keys if this is its first start.
# A key that exists is left alone, so a revoked replica stays revoked when it restarts.
set -eu

case ${1:-} in
coordinator)
    if [ "${EIGENWATCH_CONFIG:-}" = private/coordinator.toml ] && [ ! -e "$EIGENWATCH_CONFIG" ]; then
        # What to watch stays out of the file, so that the environment alone decides it.
        env -u EIGENWATCH_COLUMNS -u EIGENWATCH_WINDOW -u EIGENWATCH_PRESET \
            eigenwatch init private >/dev/null
        echo "Made the coordinator's key, and its token in $EIGENWATCH_CONFIG" >&2
    fi
    ;;
node | worker)
    if [ -n "${EIGENWATCH_ALLOW:-}" ] && [ ! -e "$EIGENWATCH_KEY" ]; then
        eigenwatch add-host --out "$EIGENWATCH_KEY" -- "$1-$HOSTNAME" >/dev/null
        echo "Made a key for $1-$HOSTNAME" >&2
    fi
    echo $$ >private/daemon.pid # for healthcheck.py
    ;;
esac
exec eigenwatch "$@"
