"""Which kinds the API server serves, and what they are called."""

import asyncio
from dataclasses import dataclass

from kubewright.client.client import Client
from kubewright.client.errors import ApiError
from kubewright.model.base import Json
from kubewright.model.kinds import Kind

_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json"
_GROUP_SECONDS = 5


@dataclass(frozen=True)
class Served:
    """A kind at one version, with the other names that kubectl knows it by."""

    kind: Kind
    singular: str
    short_names: tuple[str, ...]
    verbs: tuple[str, ...]


async def served_kinds(client: Client) -> list[Kind]:
    """Every kind that can be listed, at its preferred version. A broken aggregated API is passed over."""
    return [each.kind for each in preferred(await discover(client)) if "list" in each.verbs]


async def discover(client: Client) -> list[Served]:
    """Every version of every kind, in the server's order: the core group, and better versions, first."""
    found: list[Served] = []
    for root in ("/api", "/apis"):
        reply = await client.request("GET", root, accept=_AGGREGATED)
        if reply.get("kind") == "APIGroupDiscoveryList":
            for group in reply.get("items") or ():
                found += _from_aggregated(group)
        else:  # before Kubernetes 1.30
            for served in await asyncio.gather(*(_ask(client, each) for each in _api_versions(reply))):
                found += served
    return found


def preferred(served: list[Served]) -> list[Served]:
    """Each kind once, at the best version that has it."""
    best: dict[str, Served] = {}
    for each in served:
        best.setdefault(each.kind.resource, each)
    return list(best.values())


def _from_aggregated(group: Json) -> list[Served]:
    found = []
    for version in group.get("versions") or ():
        if version.get("freshness") == "Stale":  # its server does not answer
            continue
        api_version = f"{group.get('metadata', {}).get('name', '')}/{version['version']}".lstrip("/")
        for resource in version.get("resources") or ():
            name = (resource.get("responseKind") or {}).get("kind")
            if name:  # otherwise it has only subresources
                kind = Kind(api_version, name, resource["resource"], resource["scope"] == "Namespaced")
                found.append(_served(kind, resource.get("singularResource"), resource))
    return found


def _api_versions(reply: Json) -> list[str]:
    versions = list(reply.get("versions") or ())
    for group in reply.get("groups") or ():
        versions += [each["groupVersion"] for each in (group["preferredVersion"], *group["versions"])]
    return list(dict.fromkeys(versions))


async def _ask(client: Client, api_version: str) -> list[Served]:
    try:
        reply = await client.request("GET", Kind(api_version, "").root, timeout=_GROUP_SECONDS, retries=0)
    except ApiError:
        return []
    found = []
    for resource in reply.get("resources") or ():
        if "/" not in resource["name"]:
            kind = Kind(api_version, resource["kind"], resource["name"], resource["namespaced"])
            found.append(_served(kind, resource.get("singularName"), resource))
    return found


def _served(kind: Kind, singular: str | None, resource: Json) -> Served:
    short_names, verbs = resource.get("shortNames") or (), resource.get("verbs") or ()
    return Served(kind, singular or kind.name.lower(), tuple(short_names), tuple(verbs))
