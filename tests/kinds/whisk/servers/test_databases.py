"""Redis and PostgreSQL, and the quota checker on both."""

import gzip
import subprocess
import tempfile

import pytest
import redis

from kubewright import Kind
from kubewright.testing import eventually, free_port
from programs.whisk import quota
from programs.whisk.web import Server
from tests.kinds.whisk.servers.pods import AS_ORDINARY_USER, Host, awkward, conda, listens
from tests.support import open_crd, refusal

pytestmark = pytest.mark.servers
USER = Kind("nuvolaris.org/v1", "WhiskUser", "whisksusers")


def start_redis(host, rendering):
    port, (command, env) = free_port(), host.prepare(rendering, "redis")
    process = host.start([*command, "--bind", "127.0.0.1", "--port", port], env, lambda: listens(port))
    return process, port


class Postgres:
    def __init__(self, host):
        self.host, self.ports = host, {1: free_port(), 2: free_port()}
        self.sockets = host.enter_context(tempfile.TemporaryDirectory())

    def start(self, rendering, index):
        command, env = self.host.prepare(rendering, f"nuvolaris-postgres-{index}")
        env |= {"PGHOST": self.sockets, "PGPORT": str(self.ports[index])}
        env |= {"PRIMARY_HOST": "127.0.0.1", "PRIMARY_PORT": str(self.ports[1])}
        probe = rendering.pod(f"nuvolaris-postgres-{index}")["containers"][0]["readinessProbe"]["exec"][
            "command"
        ]
        ready = lambda: subprocess.run(probe, env=env, check=False).returncode == 0  # noqa: E731
        return self.host.start([*AS_ORDINARY_USER, *command], env, ready)

    def sql(self, rendering, statement, index=1):
        """The result, or the error, of a statement sent to the published URL."""
        url = rendering.published["postgres_url"]
        url = url.replace(f"{rendering.published['postgres_host']}:5432", f"127.0.0.1:{self.ports[index]}")
        command = ["psql", "--no-psqlrc", "--quiet", "-At", "--no-password", url, "-c", statement]
        done = subprocess.run(
            command, env={"PATH": self.host.path}, capture_output=True, text=True, check=False
        )
        return (done.stdout + done.stderr).strip()


@pytest.fixture
def cache(tmp_path):
    with Host(tmp_path / "redis", conda("redis", "redis-server")) as host:
        yield host


@pytest.fixture
def postgres(tmp_path):
    programs = conda("postgresql-16", "postgresql=16", "pgvector")
    with Host(tmp_path / "postgres", programs, {"'*'": "'127.0.0.1'"}) as host:
        yield Postgres(host)


def test_the_redis_url_signs_in_and_is_confined_to_its_prefix(cache, first, second):
    def client(rendering):
        return redis.from_url(rendering.published["redis_url"].replace("redis:6379", f"127.0.0.1:{port}"))

    server, port = start_redis(cache, first)
    key = first.published["redis_prefix"] + "greeting"
    with client(first) as user, redis.Redis("127.0.0.1", port, password=awkward("first-default")) as admin:
        assert user.set(key, "hello")
        for command in ("SET other 1", "SET nuv:x 1", "FLUSHALL", "ACL SETUSER nuvolaris ~*", "CONFIG GET *"):
            with pytest.raises(redis.exceptions.NoPermissionError):
                user.execute_command(*command.split())
        assert admin.config_get("maxmemory") == {"maxmemory": str(1000 * 2**20)}

    server.stop(grace=60)
    _, port = start_redis(cache, second)
    with client(second) as user:
        assert user.get(key) == b"hello"
    with pytest.raises(redis.AuthenticationError), client(first) as user:
        user.ping()


def test_the_postgres_url_works_and_a_replica_follows_through_a_change_of_passwords(postgres, first, second):
    servers = [postgres.start(first, 1), postgres.start(first, 2)]
    assert postgres.sql(first, "CREATE TABLE items (v vector(2)); INSERT INTO items VALUES ('[1,2]')") == ""
    eventually(lambda: postgres.sql(first, "SELECT v FROM items", 2) == "[1,2]")
    assert "read-only" in postgres.sql(first, "DELETE FROM items", 2)

    postgres.host.run(first, "nuvolaris-postgres-backup", PGHOST="127.0.0.1", PGPORT=str(postgres.ports[2]))
    (dump,) = postgres.host.folder.glob("nuvolaris-postgres-backup/dumps/*")
    assert b"[1,2]" in gzip.decompress(dump.read_bytes())

    for server in servers:
        server.stop(grace=60)
    postgres.start(second, 1)
    postgres.start(second, 2)
    assert "authentication failed" in postgres.sql(first, "SELECT 1")
    assert postgres.sql(second, "INSERT INTO items VALUES ('[3,4]')") == ""
    eventually(lambda: postgres.sql(second, "SELECT count(*) FROM items", 2) == "2")
    assert "$HOME" not in (postgres.host.folder / "servers.log").read_text()


def test_the_quota_checker_takes_writing_away_and_gives_it_back(
    postgres, cache, first, cluster, install_crd, capsys
):
    postgres.start(first, 1)
    _, port = start_redis(cache, first)
    kube = cluster.kube.within(first.namespace)
    for kind in ("Role", "RoleBinding"):  # the checker has the rights that its pod has, and no others
        given = first.objects[kind, "nuvolaris-quota"]
        kube.apply(given | {"metadata": {"name": "nuvolaris-quota"}})
    token = cluster.account_token(first.pod("quota-checker")["serviceAccountName"], first.namespace)
    api = Server(cluster.server, f"Bearer {token}", ssl_context=cluster.tls)
    settings = first.settings("quota-checker")
    settings["postgres"] |= {"host": "127.0.0.1", "port": postgres.ports[1]}
    settings["redis"] |= {"host": "127.0.0.1", "port": port}

    def check(megabytes):
        spec = {
            "namespace": "nuvolaris",
            "postgres": {"database": "nuvolaris", "quota": megabytes},
            "mongodb": {"database": "absent", "quota": megabytes},
            "redis": {"prefix": "n[u]v", "quota": megabytes},
        }
        kube.apply(USER.new("user", spec=spec))
        quota.check_all(api, settings)
        return kube.get(USER, "user")["metadata"]["annotations"]

    path = f"/apis/nuvolaris.org/v1/namespaces/{first.namespace}/whisksusers"
    eventually(lambda: refusal(kube.acting_as(token).request, "GET", path).code == 404)  # no longer 403
    quota.check_all(api, settings)
    assert "nothing to check" in capsys.readouterr().out

    install_crd(open_crd("nuvolaris.org", "v1", "WhiskUser", "whisksusers"))
    with redis.Redis("127.0.0.1", port, username="nuvolaris", password=awkward("first-redis")) as user:
        user.set("n[u]v:big", "x" * 2**21)
        for _ in range(2):
            assert check("1") == {"postgres_db_quota_reached": "true", "redis_db_quota_reached": "true"}
        assert "read-only" in postgres.sql(first, "CREATE TABLE more ()")
        assert user.exists("n[u]v:big")
        with pytest.raises(redis.exceptions.NoPermissionError):
            user.set("n[u]v:more", 1)

        assert user.delete("n[u]v:big")
        assert check("1") == {"postgres_db_quota_reached": "true", "redis_db_quota_reached": "false"}
        assert user.set("n[u]v:more", 1)
    assert set(check("auto").values()) == {"false"}
    assert postgres.sql(first, "CREATE TABLE more ()") == ""
