"""What the files that `init` writes do for an author."""

import textwrap

import pytest

from tests.framework.cli.folder import ENV, Folder


def test_mypy_checks_the_arguments_of_built_in_models(shop):
    source = "from kubernetes.client import V1ContainerPort\n\nPORT = V1ContainerPort(container_port={})\n"
    shop.write("controllers/right.py", source.format("80"))
    shop.write("controllers/wrong.py", source.format('"80"'))
    errors = [line for line in shop.run(module="mypy").stdout.splitlines() if ": error:" in line]
    assert len(errors) == 1
    assert errors[0].startswith('controllers/wrong.py:3: error: Argument "container_port"')


def test_mypy_sees_a_package_that_nothing_lists(shop):
    shop.write("lib/sums.py", "def total() -> int:\n    return 'many'\n")
    shop.write("tests/test_sums.py", "def test_untyped():\n    pass\n")
    errors = [line for line in shop.run(module="mypy").stdout.splitlines() if ": error:" in line]
    assert [line.partition(":")[0] for line in errors] == ["lib/sums.py"]


def in_build_context(folder):
    """The files that `.dockerignore` lets through: the last pattern to match a file or its folder decides."""
    patterns = [line for line in folder.read(".dockerignore").splitlines() if line and line[0] != "#"]
    files = {path for path in folder.path.rglob("*") if path.is_file()}
    kept = set(files)
    for pattern in patterns:
        matches = set(folder.path.glob(pattern.removeprefix("!")))
        covered = {file for file in files if matches & {file, *file.parents}}
        kept = kept | covered if pattern.startswith("!") else kept - covered
    return {str(file.relative_to(folder.path)) for file in kept}


def test_the_image_holds_the_projects_own_packages(shop, tmp_path):
    shop.register()
    shop.ok("sync")
    shop.write(
        "lib/words.py", "from pathlib import Path\n\nWORD = Path(__file__).with_name('word').read_text()\n"
    )
    shop.write("lib/word", "hello")
    shop.write("helpers.py", "")
    shop.edit("controllers/cache/cache.py", "from apis", "import helpers, lib.words\nfrom apis")
    left_out = {
        ".env",
        ".venv/bin/python",
        "lib/.env",
        "state/kubeconfig",
        "dev/provider.py",
        "build/lib/a.py",
    }
    for name in [*left_out, "build/constraints.txt"]:
        shop.write(name, "")

    context = in_build_context(shop)
    assert "build/constraints.txt" in context and not context & {*left_out, "tests/test_manager.py"}
    assert "\nCOPY . .\n" in shop.read("Dockerfile")
    image = Folder(tmp_path / "image")
    for name in context:
        image.write(name, (shop.path / name).read_bytes())
    assert "Cache" in image.ok("list")


SECOND_CLIENT = """
import os

import pytest
from kubernetes import client, config


def server():
    config.load_kube_config()
    return client.Configuration.get_default_copy().host
"""


@pytest.fixture
def own_kubeconfig(tmp_path, monkeypatch):
    path = tmp_path / "users-own"
    path.write_text("""
    current-context: prod
    contexts: [{name: prod, context: {cluster: prod}}]
    clusters: [{name: prod, cluster: {server: "https://prod.invalid"}}]
    """)
    monkeypatch.setitem(ENV, "KUBECONFIG", str(path))
    monkeypatch.setitem(ENV, "KUBERNETES_SERVICE_HOST", "prod.invalid")


def test_a_second_client_in_a_test_finds_only_the_local_cluster(shop, own_kubeconfig):
    shop.write("tests/conftest.py", "import kubernetes  # which reads KUBECONFIG now\n")
    shop.write(
        "tests/test_client.py",
        SECOND_CLIENT
        + textwrap.dedent("""
        def test_in_memory():
            assert "KUBERNETES_SERVICE_HOST" not in os.environ
            with pytest.raises(config.ConfigException, match="no-cluster-without-the-kube-fixture"):
                server()

        def test_on_the_cluster(cluster):
            assert (server(), os.environ["KUBECONFIG"]) == (cluster.server, str(cluster.kubeconfig))
        """),
    )
    assert "2 passed" in shop.ok("tests/test_client.py", module="pytest")


def test_other_tests_keep_their_kubeconfig(shop, own_kubeconfig):
    shop.write("tests/test_client.py", f"{SECOND_CLIENT}\ndef test_own():\n    assert 'prod' in server()\n")
    shop.ok("tests/test_client.py", "-o", "keep_kubeconfig=true", module="pytest")
    for package in ("apis", "controllers", "webhooks"):  # now it is a Go operator's
        (shop.path / package / "__init__.py").rename(shop.path / package / "doc.go")
    shop.ok("tests/test_client.py", module="pytest")
