"""Webhook configurations that an earlier version of a project deployed, and today's manifests lack.

An apply leaves them, and they then fail every request that they match.
"""

from dataclasses import dataclass

from kubewright.manager.names import MUTATING, VALIDATING
from kubewright.model.base import Json
from kubewright.model.objects import key_of

_MANAGER = "controller-manager"


@dataclass(frozen=True)
class Leftover:
    """A configuration that may be in the cluster."""

    obj: Json
    """Its kind and name."""
    service: dict[str, str]

    def is_ours(self, live: Json) -> bool:
        """Whether it calls this installation's Service, and nothing else."""
        services = [hook["clientConfig"].get("service", {}) for hook in live.get("webhooks", ())]
        return bool(services) and all(self.service.items() <= each.items() for each in services)


def possible_leftovers(objects: list[Json]) -> list[Leftover]:
    """Their names follow from the Deployment's, since an overlay gives all the same prefix and suffix."""
    present = {(obj["kind"], obj.get("metadata", {}).get("name")) for obj in objects}
    found = []
    for obj in objects:
        if obj["kind"] != "Deployment" or _MANAGER not in obj.get("metadata", {}).get("name", ""):
            continue
        namespace, name = key_of(obj)
        prefix, _, suffix = name.rpartition(_MANAGER)
        service = {"namespace": namespace, "name": f"{prefix}webhook-service{suffix}"}
        for kind, word in ((MUTATING, "mutating"), (VALIDATING, "validating")):
            configuration = f"{prefix}{word}-webhook-configuration{suffix}"
            if (kind.name, configuration) not in present:
                found.append(Leftover(kind.new(configuration), service))
    return found
