"""Builds real Dockerfiles with buildah, through `make docker-build`, and pulls nothing.

`python:3.x-slim` is stood in for by Debian's libraries with conda-forge's Python in /usr/local. It is kept in
a store in kubewright's cache, so that no other build on this machine mistakes it for the real one.
"""

import ast
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kubewright import digest
from kubewright.local.binaries import cache_folder, fetch_packages
from tests.e2e.images.build import PYTHON, debian_layer, layer, run, write_archive

_VERSION = PYTHON.removeprefix("python=")
_BASE = f"docker.io/library/python:{_VERSION}-slim"
_PIP = """\
#!/usr/local/bin/python3
import sys
from pip._internal.cli.main import main
sys.exit(main())
"""
_PIP_OPTIONS = ("index-url", "proxy", "trusted-host", "timeout", "default-timeout", "cert")


def _store():
    return cache_folder() / "buildah"


def container_tool():
    """The command for CONTAINER_TOOL."""
    return ["buildah", f"--root={_store()}/images", f"--runroot={_store()}/run"]


def buildah(*arguments, **keywords):
    return run(*container_tool(), *arguments, **keywords)


def _image_id(name):
    listing = buildah("images", "--format={{.Name}}:{{.Tag}} {{.ID}}")
    return dict(line.split() for line in listing.splitlines()).get(name)


def _fill_python(root, _):
    prefix = fetch_packages(f"python-{_VERSION}-with-pip", [PYTHON, "pip"])
    shutil.copytree(prefix, root / "usr/local", symlinks=True)
    (root / "usr/local/bin/pip").write_text(_PIP)  # conda's names the interpreter by its path in the cache


def _provide_base():
    layers = [debian_layer("sed"), layer(("python in /usr/local", PYTHON, _PIP), _fill_python)]
    name = f"localhost/base:{digest([each.name for each in layers])}"
    if not _image_id(name):
        settings = {"Env": ["PATH=/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin"]}
        with tempfile.TemporaryDirectory() as folder:
            write_archive(f"{folder}/base.tar", name, layers, settings)
            buildah("pull", f"docker-archive:{folder}/base.tar")
    buildah("tag", name, _BASE)


def _mounts_for_pip(folder):
    """Lends the build this machine's way to its package index. None of it stays in the image."""
    lines = run(sys.executable, "-m", "pip", "config", "list").splitlines()
    configured = dict(line.split("=", 1) for line in lines)
    options = {}
    for section in ("global", "install", ":env:"):
        for name in _PIP_OPTIONS:
            if f"{section}.{name}" in configured:
                options[name] = " ".join(ast.literal_eval(configured[f"{section}.{name}"]).split())
    mounts = [f"--volume={folder}/pip.conf:/etc/pip.conf:ro"]
    if "cert" in options:
        mounts.append(f"--volume={options['cert']}:/etc/pip.crt:ro")
        options["cert"] = "/etc/pip.crt"
    text = "".join(f"{name} = {value}\n" for name, value in options.items())
    Path(folder, "pip.conf").write_text(f"[global]\ndisable-pip-version-check = true\n{text}")
    return mounts


def docker_build(project, tag):
    """Run the project's `make docker-build`, and return what it printed."""
    _provide_base()
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--layers", "--pull-never", "--network=host", f"--build-arg=PYTHON={_VERSION}"]
        variables = [
            f"IMG={tag}",
            f"PYTHON={sys.executable}",
            f"CONTAINER_TOOL={shlex.join(container_tool())}",
            f"BUILD_FLAGS={shlex.join(flags + _mounts_for_pip(folder))}",
        ]
        return run("make", "docker-build", *variables, cwd=project)


@dataclass(frozen=True)
class BuiltImage:
    """An image from a project's own Dockerfile. Tests use it as they use an `Image`."""

    name: str
    project: Callable[[], Path]
    """Gives the project's folder, once the project is there."""

    @property
    def tag(self):
        return f"kubewright.test/{self.name}:e2e"

    def build(self):
        earlier = _image_id(self.tag)
        docker_build(self.project(), self.tag)
        if earlier and earlier != _image_id(self.tag):
            buildah("rmi", "--force", earlier)  # with the layers that only it used

    def export(self, path):
        buildah("push", self.tag, f"docker-archive:{path}:{self.tag}")
