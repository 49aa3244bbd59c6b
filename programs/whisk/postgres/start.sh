#!/bin/bash
# Starts an instance as "primary" or "replica". The primary sets every password before it listens.
set -euo pipefail
here=$(dirname "$0")
export PGHOST=${PGHOST:-/tmp}
options=(-c "config_file=$here/postgresql.conf" -c "hba_file=$here/pg_hba.conf" -k "$PGHOST")

# A new folder gets its name only when it is whole, so that a pod killed meanwhile starts over.
if [[ ! -e $PGDATA/PG_VERSION ]]; then
    rm -rf "$PGDATA.new"
    if [[ $1 == primary ]]; then
        initdb --pgdata="$PGDATA.new" --username=postgres --encoding=UTF8 --auth=reject --no-instructions
    else
        until PGPASSWORD=$REPLICATION_PASSWORD pg_basebackup --host="$PRIMARY_HOST" --username=replication \
            --port="${PRIMARY_PORT:-5432}" --pgdata="$PGDATA.new" --checkpoint=fast --no-password; do
            sleep 2
        done
        touch "$PGDATA.new/standby.signal"
    fi
    mv -T "$PGDATA.new" "$PGDATA"
fi
chmod 700 "$PGDATA" # mounting a volume opens it to the group

held=$([[ -e $PGDATA/standby.signal ]] && echo replica || echo primary)
if [[ $held != "$1" ]]; then
    echo "$PGDATA holds a $held, and cannot be started as a $1" >&2
    exit 1
fi

if [[ $1 == replica ]]; then
    export PGPASSWORD=$REPLICATION_PASSWORD
    exec postgres "${options[@]}" -c "primary_conninfo=host=$PRIMARY_HOST port=${PRIMARY_PORT:-5432} user=replication"
fi

pg_ctl start --wait --timeout=3600 --options="${options[*]} -c listen_addresses=''"
psql --no-psqlrc --quiet --set=ON_ERROR_STOP=1 --username=postgres --file="$here/roles.sql"
pg_ctl stop --wait --timeout=3600 --mode=fast
exec postgres "${options[@]}"
