"""What `KUBECONFIG` names while a kubewright project's tests run."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from kubewright.local.environment import only_kubeconfig
from kubewright.project.locate import find_root

# With an empty file, clients would try localhost:8080. This makes them fail, and says why.
_NO_CLUSTER = """\
apiVersion: v1
kind: Config
current-context: no-cluster-without-the-kube-fixture
contexts: []
clusters: []
users: []
"""


def is_in_project(folder: Path) -> bool:
    """A Go operator has a PROJECT too, and may have tests in Python."""
    root = find_root(folder)
    packages = [root / name for name in ("apis", "controllers", "webhooks")] if root else []
    return any(any(package.rglob("*.py")) for package in packages)


class LocalKubeconfig:
    """A file that leads nowhere until the local cluster starts, and from then on to that cluster.

    Its path never changes, since a library may have read the variable when it was imported.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        path.write_text(_NO_CLUSTER)

    @classmethod
    @contextmanager
    def in_force(cls) -> Iterator[Self]:
        with tempfile.TemporaryDirectory(prefix="kubewright-tests-") as folder:
            path = Path(folder, "kubeconfig")
            with only_kubeconfig(path):
                yield cls(path)

    @contextmanager
    def leading_to(self, kubeconfig: Path) -> Iterator[None]:
        self._path.write_bytes(kubeconfig.read_bytes())
        try:
            with only_kubeconfig(kubeconfig):
                yield
        finally:
            self._path.write_text(_NO_CLUSTER)
