"""MinIO and SeaweedFS, each behind the nginx that serves their web bucket."""

import io
import re
import socket
import subprocess

import pytest
from minio import Minio, S3Error

from kubewright.testing import eventually, free_port
from tests.kinds.whisk.servers.pods import AS_ORDINARY_USER, Host, awkward, conda, fetch, listens

pytestmark = pytest.mark.servers
DATA, WEB = "nuvolaris-data", "nuvolaris-web"


def port_with_twin():
    """SeaweedFS also listens 10000 above each port. That must be past what `free_port` gives."""
    while True:
        if 20000 <= (port := free_port()) < 22700:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port + 10000)):
                    return port


class Store:
    def __init__(self, name, host, namespace):
        self.name, self.host, self.process = name, host, None
        self.port, self.second_port, self.master, self.volume = (port_with_twin() for _ in range(4))
        self.address = f"127.0.0.1:{self.port}"
        service = "nuvolaris-minio" if name == "minio" else name
        host.moves |= {
            f"{service}:9000": self.address,
            f"{service}.{namespace}.svc.cluster.local:9000": self.address,
            "seaweedfs:9333": f"127.0.0.1:{self.master}",
            "seaweedfs:9090": f"127.0.0.1:{self.second_port}",
            ":9090": f"127.0.0.1:{self.second_port}",
            "=9000": f"={self.port}",
            "=9090": f"={self.second_port}",
            "=9333": f"={self.master}",
        }

    def start(self, rendering):
        if self.process:
            self.process.stop()
        if self.name == "minio":
            command, env = self.host.prepare(rendering, "minio-deployment")
            command += ["--address", self.address, "--certs-dir", self.host.folder / "certs"]
            ready = lambda: fetch(f"http://{self.address}/minio/health/ready").status == 200  # noqa: E731
        else:
            command, env = self.host.prepare(rendering, "seaweedfs")
            command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-volume.port={self.volume}"]
            command += ["-s3.port.iceberg=0", "-master.telemetry=false"]
            ready = lambda: listens(self.port)  # noqa: E731
        self.process = self.host.start(command, env | {"MINIO_UPDATE": "off"}, ready)
        self.set_up(rendering)

    def set_up(self, rendering):
        for index in range(1 if self.name == "minio" else 2):
            self.host.run(rendering, f"{self.name}-init", index)

    def client(self, user, password):
        return Minio(self.address, user, password, secure=False, region="us-east-1")

    def user(self, rendering):
        return self.client(rendering.published["s3_access_key"], rendering.published["s3_secret_key"])


def put(client, bucket, name, text):
    client.put_object(bucket, name, io.BytesIO(text.encode()), len(text))


@pytest.fixture(scope="module", params=["minio", "seaweedfs"])
def store(request, renderings, tmp_path_factory):
    name = request.param
    programs = conda("minio", "minio-server") if name == "minio" else conda("seaweedfs")
    with Host(tmp_path_factory.mktemp(name), programs) as host:
        store = Store(name, host, renderings["first", name].namespace)
        store.start(renderings["first", name])
        yield store


def test_each_key_opens_its_buckets_and_anyone_reads_only_the_web_bucket(store, renderings):
    rendering = renderings["first", store.name]
    user, milvus = store.user(rendering), store.client("miniomilvus", awkward("first-vectors"))
    assert b"Nothing has been published" in fetch(f"http://{store.address}/{WEB}/index.html").data
    put(user, DATA, "private", "secret")
    put(user, WEB, "index.html", "top")
    put(milvus, "vectors", "files/one", "1")
    assert [each.object_name for each in user.list_objects(DATA)] == ["private"]
    for client, bucket in ((user, "vectors"), (milvus, DATA)):
        with pytest.raises(S3Error, match="AccessDenied"):
            put(client, bucket, "stray", "x")
    for method, path in (
        ("GET", f"{DATA}/private"),
        ("GET", "vectors/files/one"),
        ("PUT", f"{WEB}/index.html"),
    ):
        assert fetch(f"http://{store.address}/{path}", method).status == 403

    store.set_up(rendering)
    assert fetch(f"http://{store.address}/{WEB}/index.html").data == b"top"
    if store.name == "seaweedfs":
        shell = ["weed", "shell", f"-master=127.0.0.1:{store.master}"]
        listing = subprocess.check_output(shell, input=b"s3.bucket.list\n", env={"PATH": store.host.path})
        quotas = {
            name: int(size) >> 20
            for name, size in re.findall(r"(\S+)\s+size:.*quota:(\d+)", listing.decode())
        }
        assert quotas == {DATA: 1024, WEB: 1024, "vectors": 10240}


def test_nginx_serves_folders_and_falls_back_to_the_top_page(store, renderings, tmp_path):
    rendering, port = renderings["first", store.name], free_port()
    for name, text in {
        "index.html": "top",
        "docs/index.html": "docs",
        "v1.0/index.html": "v1",
        "a b.js": "js",
    }.items():
        put(store.user(rendering), WEB, name, text)
    put(store.user(rendering), DATA, "private.txt", "secret")
    moves = {"listen 8080": f"listen 127.0.0.1:{port}", "/tmp/nginx.pid": tmp_path / "pid"}
    with Host(tmp_path, conda("nginx"), store.host.moves | moves) as host:
        command, env = host.prepare(rendering, "nuvolaris-static")
        host.start([*AS_ORDINARY_USER, *command], env, lambda: listens(port))
        pages = {
            "": "top",
            "/": "top",
            "/docs": "docs",
            "/docs/": "docs",
            "/v1.0/": "v1",
            "/a%20b.js?v=1": "js",
        }
        for path, text in (pages | {"/missing.png": "top", "/some/route": "top"}).items():
            reply = fetch(f"http://127.0.0.1:{port}/{WEB}{path}")
            assert (reply.status, reply.data.decode()) == (200, text), path
            assert "x-amz-request-id" not in reply.headers
        assert fetch(f"http://127.0.0.1:{port}/{DATA}/private.txt").status == 403


def test_new_keys_replace_the_old_and_the_data_stays(store, renderings):
    old, new = renderings["first", store.name], renderings["second", store.name]
    put(store.user(old), DATA, "kept", "kept")
    store.start(new)
    assert eventually(lambda: store.user(new).get_object(DATA, "kept").data) == b"kept"
    with pytest.raises(S3Error, match="SignatureDoesNotMatch"):
        put(store.user(old), DATA, "stray", "x")
