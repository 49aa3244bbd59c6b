"""Assembles container images from Debian, conda-forge and PyPI packages, with no container engine.

Debian packages are only unpacked, so nothing that their install scripts would make is there.
"""

import hashlib
import io
import json
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from kubewright import digest
from kubewright.local.binaries import cache_folder, fetch_packages
from tests.support import ROOT

PYTHON = f"python={sys.version_info.major}.{sys.version_info.minor}"
"""The conda-forge package that can run what `pip` installs here."""
_SITE = "opt/site"
_UNNEEDED = ("usr/share/doc", "usr/share/man", "usr/share/locale", "usr/share/info")


def run(*command, **keywords):
    done = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, check=False, **keywords
    )
    assert done.returncode == 0, f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}"
    return done.stdout


def layer(key, fill):
    """A cached tar of what `fill(root, scratch)` puts under root, or of the folder that it returns."""
    path = cache_folder() / "layers" / f"{digest(key)}.tar"
    if path.exists():
        return path
    path.parent.mkdir(exist_ok=True)

    def readable(member):
        member.mode |= 0o555 if member.isdir() or member.mode & 0o100 else 0o444
        member.mtime = int(member.mtime)
        return None if member.name.removeprefix("./") in _UNNEEDED else member

    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        (root := Path(scratch, "root")).mkdir()
        source = fill(root, Path(scratch))
        with tarfile.open(draft := Path(scratch, "layer.tar"), "w") as archive:
            archive.add(source or root, source or ".", filter=readable)
        draft.rename(path)
    return path


def debian_layer(*more):
    packages = ("libc6", "libstdc++6", "dash", "coreutils", *more)

    def fill(root, scratch):
        (scratch / "partial").mkdir()
        nothing_installed = ["-o", "Dir::State::status=/dev/null", "-o", f"Dir::Cache::archives={scratch}"]
        options = ["-o", "Debug::NoLocking=1", "-o", "Dir::Cache::pkgcache=", "-y", "--no-install-recommends"]
        run("apt-get", *nothing_installed, *options, "--download-only", "install", *packages)
        for package in sorted(scratch.glob("*.deb")):
            run("dpkg-deb", "-x", package, root)
        (root / "tmp").mkdir(exist_ok=True)
        (root / "tmp").chmod(0o1777)

    return layer(("debian", packages), fill)


def _pip(key, *arguments):
    def fill(root, _):
        constraints = ["--constraint", ROOT / "constraints.txt"]
        run(sys.executable, "-m", "pip", "install", "--target", root / _SITE, *constraints, *arguments)

    return layer(("pip", PYTHON, key), fill)


@dataclass(frozen=True)
class Image:
    name: str
    debian: tuple[str, ...] = ()
    """Debian packages, besides libc, sh and coreutils."""
    conda: tuple[str, ...] = ()
    """conda-forge packages, whose programs are on PATH."""
    pip: tuple[str, ...] = ()
    """Requirements, which are on PYTHONPATH. They need PYTHON among the conda packages."""
    files: dict[str, str] = field(default_factory=dict)
    """Executable text by absolute path; text that starts with `-> ` is a symbolic link."""
    config: dict = field(default_factory=dict)
    """More of the image's configuration: User, Entrypoint, Cmd."""

    @property
    def tag(self):
        return f"kubewright.test/{self.name}:e2e"

    @cached_property
    def _prefix(self):
        return fetch_packages(f"image-{digest(self.conda)[:8]}", self.conda)

    def _write_files(self, root, _):
        for name, text in self.files.items():
            (path := root / name.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
            if text.startswith("-> "):
                path.symlink_to(text.removeprefix("-> "))
            else:
                path.write_text(text)
                path.chmod(0o755)

    @property
    def _manifest(self):
        return ROOT / "build" / "images" / f"{self.name}.json"

    def build(self):
        """Fetch and assemble the layers. This needs the network, which the node does not have."""
        layers = [debian_layer(*self.debian)]
        layers += [layer(("conda", self.conda), lambda *_: self._prefix)] if self.conda else []
        layers += [_pip(self.pip, *self.pip)] if self.pip else []
        layers += [layer(("files", self.files), self._write_files)] if self.files else []
        path = f"{self._prefix}/bin:" if self.conda else ""
        env = [f"PATH={path}/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", f"PYTHONPATH=/{_SITE}"]
        self._manifest.parent.mkdir(parents=True, exist_ok=True)
        self._manifest.write_text(
            json.dumps({"layers": list(map(str, layers)), "config": {"Env": env} | self.config})
        )

    def export(self, path):
        """Write the built image as an archive that `ctr`, `kind` and `docker` can load."""
        built = json.loads(self._manifest.read_text())
        write_archive(path, self.tag, [Path(name) for name in built["layers"]], built["config"])


def write_archive(path, tag, layers, settings):
    config = {
        "os": "linux",
        "architecture": run("dpkg", "--print-architecture").strip(),
        "config": settings,
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{_sha256(each)}" for each in layers]},
        "history": [{"created": "2026-01-01T00:00:00Z", "created_by": each.name} for each in layers],
    }
    manifest = [{"Config": "config.json", "RepoTags": [tag], "Layers": [each.name for each in layers]}]
    with tarfile.open(path, "w") as archive:
        for name, value in (("config.json", config), ("manifest.json", manifest)):
            member = tarfile.TarInfo(name)
            member.size = len(data := json.dumps(value).encode())
            archive.addfile(member, io.BytesIO(data))
        for each in layers:
            archive.add(each, each.name)


def _sha256(path):
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
