"""Where the API server is and who we are: from a kubeconfig, or from the pod."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from kubewright.model.base import Json
from kubewright.model.errors import InputError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass(frozen=True)
class Config:
    """A kubeconfig's `cluster` and `user` sections, with absolute paths."""

    cluster: Json
    user: Json = field(default_factory=dict, repr=False)
    namespace: str = "default"

    @property
    def server(self) -> str:
        return str(self.cluster["server"]).rstrip("/")


def load_config(kubeconfig: str | None = None, context: str = "") -> Config:
    """In controller-runtime's order: the argument, `KUBECONFIG`, the pod's account, `~/.kube/config`."""
    if named := kubeconfig or os.environ.get("KUBECONFIG"):
        return _from_files([Path(part).expanduser() for part in named.split(os.pathsep) if part], context)
    host = os.environ.get("KUBERNETES_SERVICE_HOST")
    if host and not context and (SERVICE_ACCOUNT / "token").exists():
        address = f"[{host}]" if ":" in host else host
        return Config(
            cluster={
                "server": f"https://{address}:{os.environ.get('KUBERNETES_SERVICE_PORT', '443')}",
                "certificate-authority": str(SERVICE_ACCOUNT / "ca.crt"),
            },
            user={"tokenFile": str(SERVICE_ACCOUNT / "token")},
            namespace=(SERVICE_ACCOUNT / "namespace").read_text().strip(),
        )
    return _from_files([Path.home() / ".kube" / "config"], context)


def _from_files(paths: list[Path], current: str) -> Config:
    from kubewright.text.yamlio import load_documents, read_text

    names = ", ".join(map(str, paths))
    if not any(path.exists() for path in paths):
        raise InputError(f"{names}: no such kubeconfig; pass --kubeconfig, or try `kubewright dev`")
    sections: dict[tuple[str, str], Json] = {}
    for path in filter(Path.exists, paths):
        for document in load_documents(read_text(path), str(path)):
            try:
                current = current or document.value.get("current-context")
                for section in ("context", "cluster", "user"):
                    for item in document.value.get(f"{section}s") or ():
                        sections.setdefault((section, item["name"]), _anchored(item[section] or {}, path))
            except (AttributeError, KeyError, TypeError):
                raise InputError(f"{path}: not a kubeconfig") from None
    if not current:
        raise InputError(f"{names}: current-context is not set")

    def find(section: str, name: str) -> Json:
        if (section, name) not in sections:
            raise InputError(f"{names}: no {section} named {name!r}")
        return sections[section, name]

    context = find("context", current)
    cluster = find("cluster", context.get("cluster", ""))
    if not cluster.get("server"):
        raise InputError(f"{names}: cluster {context['cluster']!r} has no server")
    user = find("user", context["user"]) if context.get("user") else {}
    return Config(cluster, user, context.get("namespace") or "default")


def _anchored(section: Json, kubeconfig: Path) -> Json:
    folder = kubeconfig.absolute().parent
    section = section | {key: str(folder / section[key]) for key in _PATHS if section.get(key)}
    if os.sep in (section.get("exec") or {}).get("command", ""):
        section["exec"]["command"] = str(folder / section["exec"]["command"])
    return section
