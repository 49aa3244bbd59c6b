"""A scaffolded project on a colleague's machine: its own Makefile builds, pushes and deploys it."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from kubewright.local.processes import Process
from kubewright.testing import eventually, free_port
from tests.e2e.images.build import run
from tests.e2e.images.buildah import buildah, container_tool, docker_build
from tests.e2e.images.new_project import CLONE, SHOP, registry_program
from tests.framework.cli.folder import Folder
from tests.kinds.whisk.servers.pods import fetch, listens
from tests.support import ROOT, refusal


@pytest.fixture
def registry(bare_cluster, tmp_path, monkeypatch):
    """The address of an empty registry, which buildah may reach without TLS. The node brings loopback up."""
    port = free_port()
    address = f"127.0.0.1:{port}"
    config = {"version": "0.1", "storage": {"filesystem": {"rootdirectory": str(tmp_path / "registry")}}}
    (tmp_path / "registry.yml").write_text(json.dumps(config | {"http": {"addr": address}}))
    (tmp_path / "registries.conf").write_text(f'[[registry]]\nlocation = "{address}"\ninsecure = true\n')
    monkeypatch.setenv("CONTAINERS_REGISTRIES_CONF", str(tmp_path / "registries.conf"))
    server = Process([registry_program(), "serve", tmp_path / "registry.yml"], tmp_path / "registry.log")
    eventually(lambda: listens(port))
    yield address
    server.stop()


def push(project, source, name):
    buildah("tag", source, name)
    try:
        run(
            "make",
            "docker-push",
            f"IMG={name}",
            f"CONTAINER_TOOL={shlex.join(container_tool())}",
            cwd=project,
        )
    finally:
        buildah("rmi", name)


def test_this_repositorys_makefile_pushes(registry):
    container = buildah("from", "scratch").strip()
    empty = buildah("commit", "--quiet", "--rm", container).strip()
    push(ROOT, empty, f"{registry}/empty:1.2")
    assert fetch(f"http://{registry}/v2/empty/tags/list").json()["tags"] == ["1.2"]


def test_the_image_holds_the_project_and_no_credentials():
    container = buildah("from", "--pull-never", SHOP.tag).strip()
    try:
        listing = buildah("run", "--network=none", container, "--", "ls", "-AR", "/app").split()
        index = buildah("run", "--network=none", container, "--", "pip", "config", "list")
        installed = buildah(
            "run", "--network=none", container, "--", "pip", "list", "--format=freeze"
        ).split()
    finally:
        buildah("rm", container)
    assert {"main.py", "PROJECT", "word"} <= set(listing)
    assert not {".env", ".venv", ".git", "kubeconfig", "tls.key", "tests"} & set(listing)
    assert not index
    tested = (CLONE / "build/constraints.txt").read_text().split()
    (pydantic,) = [each for each in installed if each.startswith("pydantic==")]
    assert pydantic in tested
    assert any(re.match("opentelemetry.sdk==", each) for each in installed), "the extra for traces"
    assert not [each for each in installed if re.match("pytest|mypy|azure", each)]


@pytest.mark.parametrize("project", [ROOT, CLONE], ids=["this repository", "new project"])
def test_a_build_after_an_edit_installs_no_library(project, tmp_path):
    copy, tag = tmp_path / "copy", "kubewright.test/edited:e2e"
    shutil.copytree(
        project,
        copy,
        ignore=shutil.ignore_patterns(
            ".*_cache", ".git", ".hypothesis", ".venv", "__pycache__", "build", "dist"
        ),
    )
    (copy / ".venv").symlink_to(project / ".venv")
    (copy / "controllers/novelty.py").write_text("")
    printed = docker_build(copy, tag)
    container = buildah("from", "--pull-never", tag).strip()
    try:
        assert list(Path(buildah("mount", container).strip()).rglob("controllers/novelty.py"))
    finally:
        buildah("rm", container)
        buildah("rmi", tag)
    assert "pydantic" not in printed


def test_the_image_starts_when_only_their_owner_could_read_the_files():
    assert (CLONE / "main.py").stat().st_mode & 0o077 == 0
    container = buildah("from", "--pull-never", SHOP.tag).strip()
    try:
        printed = buildah("run", "--network=none", container, "--", "python3", "main.py", "--help")
    finally:
        buildah("rm", container)
    assert "--leader-elect" in printed


def test_the_node_pulls_the_pushed_image_and_the_sample_turns_ready(bare_cluster, registry, tmp_path):
    if os.environ.get("E2E_KUBECONFIG"):  # whose nodes cannot reach this machine's loopback
        image = bare_cluster.image(SHOP)
    else:
        push(CLONE, SHOP.tag, image := f"{registry}/shop:0.1.0")

    def make(target):
        env = os.environ | {"KUBECONFIG": str(bare_cluster.kubeconfig), "KUBECACHEDIR": str(tmp_path)}
        return run("make", target, f"IMG={image}", cwd=CLONE, env=env)

    make("deploy")
    deployment = "deployment/shop-controller-manager"
    bare_cluster.kubectl("rollout", "status", "-n", "shop-system", deployment, "--timeout=180s")
    kube = bare_cluster.new_namespace()
    (sample,) = Folder(CLONE).objects("config/samples/cache_*.yaml")
    eventually(lambda: kube.create(sample), 60, "the webhooks answer")
    kube.wait("Cache", sample["metadata"]["name"], timeout=60)

    kube.delete("Cache", sample["metadata"]["name"], wait=True)
    make("undeploy")
    assert refusal(bare_cluster.kube.get, "CustomResourceDefinition", "caches.cache.example.com").code == 404
