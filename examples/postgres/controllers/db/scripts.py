"""What runs in the pods. PostgreSQL starts only on an order, so no pod makes itself the primary."""

ENTRYPOINT = """
order=$PGHOST/order
fresh=$PGDATA.new

initialise() {
    rm -rf "$fresh" &&
        echo "$PGPASSWORD" > "$PGHOST/password" &&
        initdb -U postgres --auth-local=trust --auth-host=scram-sha-256 \\
            --pwfile="$PGHOST/password" "$fresh" &&
        printf 'host %s all all scram-sha-256\\n' all replication >> "$fresh/pg_hba.conf" &&
        mv -T "$fresh" "$PGDATA"
}

# What the volume held is set aside only once the copy is whole, and stays until the next copy.
copy() {
    # The slot has the primary keep all the log that its replica has yet to get.
    psql -X -h "$1" -c "SELECT pg_create_physical_replication_slot('replica', true)
        WHERE NOT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = 'replica')" || return 1
    rm -rf "$fresh" && pg_basebackup -h "$1" -D "$fresh" --slot=replica --checkpoint=fast || return 1
    touch "$fresh/standby.signal"
    if [ -d "$PGDATA" ]; then rm -rf "$PGDATA.old" && mv "$PGDATA" "$PGDATA.old"; fi
    mv -T "$fresh" "$PGDATA"
}

trap exit TERM INT
while true; do
    rm -f "$order"
    until [ -s "$order" ]; do sleep 0.2; done
    read -r action peer < "$order"
    case $action in
        initialise) initialise && break ;;
        copy) copy "$peer" && break ;;
        start) break ;;
    esac
done
chmod 700 "$PGDATA"
exec postgres -k "$PGHOST" -c listen_addresses='*' -c wal_retrieve_retry_interval=1s \\
    -c synchronous_standby_names=replica -c primary_slot_name=replica \\
    -c primary_conninfo="host=$peer user=postgres application_name=replica connect_timeout=5"
"""

ORDER = ["sh", "-c", 'cat > "$PGHOST/order.new" && mv "$PGHOST/order.new" "$PGHOST/order"']
"""Takes the action and the other pod's address on stdin."""

_ASK = """
if [ -e "$PGHOST/order" ]; then
    psql -XAt -c "SELECT CASE
        WHEN NOT pg_is_in_recovery() THEN 'primary'
        WHEN EXISTS (SELECT FROM pg_stat_wal_receiver WHERE status = 'streaming') THEN 'streaming'
        ELSE 'standby' END" || echo starting
elif [ -e "$PGDATA/standby.signal" ]; then echo stopped-standby
elif [ -d "$PGDATA" ]; then echo stopped-primary
else echo empty
fi
"""
ASK = ["sh", "-c", _ASK]
"""Prints a `State`."""

PSQL = ["psql", "-X", "-v", "ON_ERROR_STOP=1"]
"""Takes SQL on stdin."""
PROMOTE = "SELECT pg_promote();"
CREATE_DATABASES = """
SELECT format('CREATE DATABASE %I', name) FROM unnest(string_to_array(:'names', ',')) AS name
WHERE name NOT IN (SELECT datname FROM pg_database) \\gexec
"""
