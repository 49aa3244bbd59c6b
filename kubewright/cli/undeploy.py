"""`kubewright undeploy`: the reverse of `make deploy`, in an order that loses and strands nothing."""

import asyncio
import subprocess
import time
from pathlib import Path

from kubewright.cli.leftovers import possible_leftovers
from kubewright.client.client import FIELD_MANAGER, Client
from kubewright.client.config import Config
from kubewright.client.discovery import discover, preferred
from kubewright.client.errors import ApiError, NotFound
from kubewright.codegen.config import manifests
from kubewright.codegen.deployment import namespace_of, pod_labels
from kubewright.controller.base import access_of
from kubewright.controller.finalizer import possible_finalizers
from kubewright.controller.marks import MARK_ANNOTATIONS, annotations_of
from kubewright.local.binaries import kubectl
from kubewright.manager.names import CRD
from kubewright.model.base import Json
from kubewright.model.errors import InputError
from kubewright.model.kinds import Kind
from kubewright.model.objects import Key, describe, key_of, kind_of
from kubewright.model.selector import Selector
from kubewright.project.registry import Project
from kubewright.text.yamlio import load_objects

_SHOWN = 20
_DEPLOYMENT = Kind("apps/v1", "Deployment")
# Webhook configurations go first: once the manager has gone they would refuse every request. Its Secret goes
# after its rights, since it would put that back. An overlay's objects of other kinds may hold data, and stay.
_ORDER = (
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
    "CustomResourceDefinition",
    "Deployment",
    "PodDisruptionBudget",
    "Service",
    "ServiceMonitor",
    "PrometheusRule",
    "Certificate",
    "Issuer",
    "ClusterRoleBinding",
    "RoleBinding",
    "ClusterRole",
    "Role",
    "ServiceAccount",
    "ConfigMap",
    "Secret",
    "Namespace",
)
_IN_EVERY_NAMESPACE = {("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")}
_WITHOUT_DATA = ("Event", "Lease", "RoleBinding")
_DERIVED = ("ReplicaSet", "Pod", "Endpoints", "EndpointSlice")
"""Kubernetes makes these for the manager's Deployment and Services, and gives them their labels."""


def generated_objects(project: Project) -> list[Json]:
    return [obj for folder in manifests(project).values() for file in folder.values() for obj in file]


def overlay_objects(folder: Path) -> list[Json]:
    built = subprocess.run(
        [kubectl(), "kustomize", folder], capture_output=True, encoding="utf-8", check=False
    )
    if built.returncode:
        raise InputError(f"{folder}: {built.stderr.strip()}")
    return [obj for obj, _ in load_objects(built.stdout, str(folder))]


async def undeploy(
    project: Project, objects: list[Json], config: Config, *, keep_crds: bool, timeout: float
) -> None:
    """`objects` are what was deployed."""
    try:
        async with Client(config) as client:
            others = await _other_managers(client, project, objects)
            if not keep_crds:
                _refuse_beside(others)
                await _refuse_while_in_use(client, project)
            going = await _leftovers(client, objects)
            for obj in objects:
                if keep_crds and obj["kind"] == CRD.name:
                    continue
                reason = await _reason_to_keep(client, obj, project, objects, others)
                if reason:
                    print(f"kept {describe(kind_of(obj), key_of(obj))}, which {reason}")
                else:
                    going.append(obj)
            going.sort(key=lambda obj: _ORDER.index(obj["kind"]))
            for obj in going:
                await _delete(client, obj)
            await _await_gone(client, going, timeout)
    except ApiError as error:
        raise InputError(f"cannot undeploy: {error}") from None


async def _other_managers(client: Client, project: Project, objects: list[Json]) -> list[Key]:
    ours = {key_of(obj) for obj in objects if obj["kind"] == _DEPLOYMENT.name}
    found = await client.list_all(_DEPLOYMENT, "", str(Selector.of(pod_labels(project))))
    return [key_of(deployment) for deployment in found if key_of(deployment) not in ours]


async def _leftovers(client: Client, objects: list[Json]) -> list[Json]:
    found = []
    for leftover in possible_leftovers(objects):
        if leftover.is_ours(await client.get(kind_of(leftover.obj), key_of(leftover.obj)) or {}):
            found.append(leftover.obj)
    return found


def _refuse_beside(others: list[Key]) -> None:
    if others:
        names = ", ".join(describe(_DEPLOYMENT, key) for key in others)
        raise InputError(
            f"Nothing was removed. The CRDs are also those of a manager under another name: {names}.\n"
            "Remove that one as it was installed, with `helm uninstall` or `kubewright undeploy -k OVERLAY`, "
            "or pass --keep-crds."
        )


async def _reason_to_keep(
    client: Client, obj: Json, project: Project, objects: list[Json], others: list[Key]
) -> str:
    """An overlay may name a namespace that was there before, or bring somebody else's CRDs."""
    namespace, name = key_of(obj)
    if obj["kind"] not in _ORDER:
        return "may hold data"
    if obj["kind"] == CRD.name:
        is_ours = any(each.model and each.kind.resource == name for each in project.registrations)
        return "" if is_ours else "is not this project's"
    if obj["kind"] == "Namespace":
        if name != namespace_of(project) or any(key[0] == name for key in others):
            return "others may use"
        stranger = await _stranger_in(client, name, project, objects)
        return f"also holds {stranger}" if stranger else ""
    # Installations that differ only in their namespaces have the same cluster-scoped objects.
    managers = {key_of(each)[1] for each in objects if each["kind"] == _DEPLOYMENT.name}
    twins = [key for key in others if key[1] in managers]
    return f"{describe(_DEPLOYMENT, twins[0])} uses too" if twins and not namespace else ""


async def _stranger_in(client: Client, namespace: str, project: Project, objects: list[Json]) -> str:
    """Names an object that is neither the manager's, nor one that comes and goes with any namespace."""
    expected = {(obj["kind"], key_of(obj)[1]) for obj in objects} | _IN_EVERY_NAMESPACE
    for served in preferred(await discover(client)):
        kind = served.kind
        if not kind.namespaced or not {"list", "delete"} <= set(served.verbs) or kind.name in _WITHOUT_DATA:
            continue
        try:
            found = await _listed(client, kind, namespace)
        except ApiError as error:
            return f"whatever {kind.resource} it has, since they cannot be listed: {error}"
        for obj in found:
            is_labelled = pod_labels(project).items() <= obj["metadata"].get("labels", {}).items()
            is_derived = is_labelled and kind.name in _DERIVED
            if (kind.name, key_of(obj)[1]) not in expected and not is_derived and not _is_standing(obj):
                return describe(kind, key_of(obj))
    return ""


def _is_standing(obj: Json) -> bool:
    """One of `standing_objects`: only the manager has written it, and it lacks a child's marks."""
    writers = {entry["manager"] for entry in obj["metadata"].get("managedFields", ())}
    return writers == {FIELD_MANAGER} and not set(annotations_of(obj)) & set(MARK_ANNOTATIONS)


async def _listed(client: Client, kind: Kind, namespace: str = "") -> list[Json]:
    try:
        pages = client.pages(kind, namespace, metadata_only=True)
        return [item async for page in pages for item in page["items"]]
    except NotFound:
        return []


async def _refuse_while_in_use(client: Client, project: Project) -> None:
    own = {
        each.kind.resource: each.kind
        for each in project.registrations
        if each.model and each.model.__definition__.served
    }
    users = [describe(kind, key_of(obj)) for kind in own.values() for obj in await _listed(client, kind)]
    for name, controller in project.controllers.items():
        kind, ours = access_of(controller).primary, possible_finalizers(controller, name, project.name)
        for obj in await _listed(client, kind) if kind.resource not in own else ():
            for finalizer in ours.intersection(obj["metadata"].get("finalizers", ())):
                users.append(f"{describe(kind, key_of(obj))}, which has the finalizer {finalizer}")
    if users:
        more = [f"and {len(users) - _SHOWN} more"] * (len(users) > _SHOWN)
        raise InputError(
            "\n  ".join(
                ["Nothing was removed. These objects still need the manager:", *users[:_SHOWN], *more]
            )
            + "\nDelete them and let it finalize them, or pass --keep-crds to leave them for a later install."
        )


async def _delete(client: Client, obj: Json) -> None:
    try:
        await client.delete(kind_of(obj), key_of(obj), {})
    except NotFound:
        return
    print(f"deleted {describe(kind_of(obj), key_of(obj))}")


async def _await_gone(client: Client, objects: list[Json], timeout: float) -> None:
    deadline = time.monotonic() + timeout
    for obj in objects:
        while await client.get(kind_of(obj), key_of(obj)):
            if time.monotonic() > deadline:
                raise InputError(
                    f"{describe(kind_of(obj), key_of(obj))} is still terminating after {timeout:g} s"
                )
            await asyncio.sleep(0.5)
