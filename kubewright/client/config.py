"""Where the API server is and who we are: from a kubeconfig, or from the pod."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from kubewright.model.base import Json

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True)
class Config:
    """A kubeconfig's `cluster` and `user` sections, with absolute paths."""

    cluster: Json
    user: Json = field(default_factory=dict, repr=False)
    namespace: str = "default"
    in_pod: bool = False
    """It is the pod's own account, and the server is that of the pod's cluster."""

    @property
    def server(self) -> str:
        return str(self.cluster["server"]).rstrip("/")

    def as_kubeconfig(self, context: str, entries: str) -> Json:
        """A kubeconfig with this as its only context. `entries` names its cluster and its user."""
        chosen = {"cluster": entries, "user": entries, "namespace": self.namespace}
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": context,
            "contexts": [{"name": context, "context": chosen}],
            "clusters": [{"name": entries, "cluster": self.cluster}],
            "users": [{"name": entries, "user": self.user}],
        }


def load_config(kubeconfig: str | None = None, context: str = "") -> Config:
    """In controller-runtime's order: the argument, `KUBECONFIG`, the pod's account, `~/.kube/config`."""
    named = kubeconfig or os.environ.get("KUBECONFIG", "")
    host = os.environ.get("KUBERNETES_SERVICE_HOST")
    if host and not named and not context and (SERVICE_ACCOUNT / "token").exists():
        return _from_pod(host)

    from kubewright.client.kubeconfig import read_context  # a pod does not pay for YAML

    return Config(*read_context(_paths(named), context))


def _paths(named: str) -> list[Path]:
    if not named:
        return [Path.home() / ".kube" / "config"]
    if os.path.exists(named):  # noqa: PTH110 (a long list is too long for Path.exists)
        return [Path(named)]  # its name may hold a colon, as one named after an EKS cluster does
    return [Path(part).expanduser() for part in named.split(os.pathsep) if part]


def _from_pod(host: str) -> Config:
    address = f"[{host}]" if ":" in host else host
    return Config(
        cluster={
            "server": f"https://{address}:{os.environ.get('KUBERNETES_SERVICE_PORT', '443')}",
            "certificate-authority": str(SERVICE_ACCOUNT / "ca.crt"),
        },
        user={"tokenFile": str(SERVICE_ACCOUNT / "token")},
        namespace=(SERVICE_ACCOUNT / "namespace").read_text().strip(),
        in_pod=True,
    )
