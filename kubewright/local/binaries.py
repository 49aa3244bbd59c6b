"""Finds the control plane's programs, or fetches them once from conda-forge."""

import asyncio
import fcntl
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from kubewright.model.errors import InputError

KUBERNETES = "1.34"
_NEEDED = ("etcd", "kube-apiserver", "kubectl")


def cache_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("KUBEWRIGHT_CACHE") or Path(base, "kubewright"))


def control_plane_binaries() -> dict[str, Path]:
    """From `KUBEBUILDER_ASSETS`, else from PATH, else fetched. The controller manager may be lacking."""
    assets = os.environ.get("KUBEBUILDER_ASSETS")
    found = _find(assets)
    if lacking := [name for name in _NEEDED if name not in found]:
        if assets:
            raise InputError(f"KUBEBUILDER_ASSETS: {assets} lacks {', '.join(lacking)}")
        found = _find(str(fetch_kubernetes() / "bin"))
    return found


def _find(folder: str | None) -> dict[str, Path]:
    paths = {name: shutil.which(name, path=folder) for name in (*_NEEDED, "kube-controller-manager")}
    return {name: Path(path) for name, path in paths.items() if path}


def fetch_kubernetes() -> Path:
    packages = [f"kubernetes-server={KUBERNETES}", f"kubernetes-client={KUBERNETES}", "etcd"]
    return fetch_packages(f"kubernetes-{KUBERNETES}", packages)


def fetch_packages(name: str, packages: Sequence[str]) -> Path:
    """The folder in the user's cache that holds these conda-forge packages, installed on first use."""
    prefix = cache_folder() / name
    complete, wanted = prefix / ".complete", " ".join(packages)
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (complete.exists() and complete.read_text() == wanted):
            print(f"Fetching {wanted} into {prefix} (once)", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            asyncio.run(_install(packages, prefix))
            complete.write_text(wanted)
    return prefix


async def _install(packages: Sequence[str], prefix: Path) -> None:
    advice = "or set KUBEBUILDER_ASSETS to a folder with etcd, kube-apiserver and kubectl"
    try:
        import rattler
    except ImportError:
        raise InputError(
            f"fetching programs needs kubewright's `tools` extra; install it, {advice}"
        ) from None
    try:
        records = await rattler.solve(
            ["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, cache_dir=prefix.parent / "packages", show_progress=True)
    except Exception as error:
        raise InputError(
            f"cannot fetch {', '.join(packages)}: {error}\nCheck the network, {advice}"
        ) from None


def kubectl() -> Path:
    """The user's own kubectl, or else a fetched one."""
    return Path(shutil.which("kubectl") or control_plane_binaries()["kubectl"])
