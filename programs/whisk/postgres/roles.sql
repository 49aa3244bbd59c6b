-- Run at each start of the primary. A statement that fails must not take its password into the log.
SET log_min_error_statement = panic;
\encoding UTF8
\getenv superuser POSTGRES_PASSWORD
\getenv replication REPLICATION_PASSWORD
\getenv nuvolaris NUVOLARIS_PASSWORD

SELECT format('CREATE ROLE %I', name) FROM unnest(ARRAY['replication', 'nuvolaris']) name
WHERE name NOT IN (SELECT rolname FROM pg_roles) \gexec
ALTER ROLE postgres PASSWORD :'superuser';
ALTER ROLE replication LOGIN REPLICATION PASSWORD :'replication';
ALTER ROLE nuvolaris LOGIN PASSWORD :'nuvolaris';

SELECT 'CREATE DATABASE nuvolaris' WHERE 'nuvolaris' NOT IN (SELECT datname FROM pg_database) \gexec
ALTER DATABASE nuvolaris OWNER TO nuvolaris;

-- Its owner, or the quota checker, may have changed the database's defaults.
\connect -reuse-previous=on "dbname=nuvolaris options='-c default_transaction_read_only=off -c search_path=pg_catalog -c role=none'"
CREATE EXTENSION IF NOT EXISTS vector SCHEMA public;
