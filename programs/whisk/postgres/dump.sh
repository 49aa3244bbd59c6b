#!/bin/bash
# Dumps all databases into the folder $1. Old dumps go only once there is a new one.
set -euo pipefail
pg_dumpall --username=postgres --no-password --clean | gzip >"$1/.unfinished"
mv "$1/.unfinished" "$1/nuvolaris-postgres-backup-$(date -u +%d_%m_%Y_%H_%M_%S).gz"
find "$1" -maxdepth 1 -name 'nuvolaris-postgres-backup-*.gz' -mmin +2880 -delete
