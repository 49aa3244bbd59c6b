"""The part that each version of a CRD plays in its migration. No I/O."""

import base64
import hashlib
from collections.abc import Iterator

from kubewright.cli.dev.crds import storage_version
from kubewright.codegen.compatibility.crds import converts, schema_of, versions_of
from kubewright.codegen.compatibility.schemas import schema_changes
from kubewright.model.base import Json
from kubewright.model.kinds import Kind


def version_hash(kind: Kind) -> str:
    """The `storageVersionHash` that discovery shows of a kind that is stored in this version."""
    identity = f"{kind.group}/{kind.version}/{kind.name}"
    return base64.b64encode(hashlib.sha256(identity.encode()).digest()[:8]).decode()


class Versions:
    """A CRD as it was when the migration began. It serves at least one version."""

    def __init__(self, crd: Json) -> None:
        self.crd = crd
        self.name: str = crd["metadata"]["name"]
        self.stored: list[str] = crd["status"].get("storedVersions") or []
        self.storage: str = storage_version(crd)["name"]
        self._all = versions_of(crd)
        self.served = [name for name, version in self._all.items() if version["served"]]
        # The server stores in the storage version whatever it is asked in, so that need not be served.
        best = min(self.served, key=lambda name: (name != self.storage, self._is_old(name)))
        self.kind = self.kind_at(best)
        """The version in which objects are read and written."""

    @property
    def is_trimmed(self) -> bool:
        return self.stored == [self.storage]

    @property
    def has_status_subresource(self) -> bool:
        return "status" in (self._all[self.kind.version].get("subresources") or {})

    def kind_at(self, version: str) -> Kind:
        spec = self.crd["spec"]
        names, is_namespaced = spec["names"], spec["scope"] == "Namespaced"
        return Kind(f"{spec['group']}/{version}", names["kind"], names["plural"], is_namespaced)

    def schema(self, version: str) -> Json | None:
        return schema_of(self._all[version]) if version in self._all else None

    def has_removed(self, api_version: str) -> bool:
        return api_version.rpartition("/")[2] not in self._all

    def _is_old(self, name: str) -> bool:
        version = self._all.get(name)
        return not version or not version["served"] or bool(version.get("deprecated")) or name in self.stored

    def is_retiring(self, api_version: str) -> bool:
        """Whether nothing should name it afterwards. A newer version that is not yet stored is left alone."""
        group, _, name = api_version.rpartition("/")
        return group == self.kind.group and name != self.kind.version and self._is_old(name)

    def retiring(self) -> list[str]:
        """The versions that could be removed afterwards."""
        others = [name for name in self._all if name != self.storage]
        return [name for name in others if self.is_retiring(f"{self.kind.group}/{name}")]

    def storage_hash(self) -> str | None:
        """What an API server's discovery shows once it stores in this CRD's storage version."""
        if self.storage not in self.served:
            return None
        return version_hash(self.kind_at(self.storage))

    def unconverted_fields(self) -> Iterator[str]:
        """The fields that a rewrite would prune or mistype, since no webhook converts them."""
        if converts(self.crd):
            return
        steps = [(name, self.kind.version) for name in self.stored] + [(self.kind.version, self.storage)]
        for source, target in steps:
            for change in schema_changes(self.schema(source) or {}, self.schema(target) or {}):
                if change.loses_values:
                    yield f"{change.path or 'the root'} of {source} has no place in {target}"
