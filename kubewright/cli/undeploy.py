"""`kubewright undeploy`: the reverse of `make deploy`, in an order that loses and strands nothing."""

import asyncio
import time

from kubewright.client.client import Client
from kubewright.client.config import Config
from kubewright.client.errors import ApiError, NotFound
from kubewright.codegen.config import manifests
from kubewright.controller.base import access_of
from kubewright.controller.finalizer import possible_finalizers
from kubewright.model.base import Json
from kubewright.model.errors import InputError
from kubewright.model.kinds import Kind
from kubewright.model.objects import describe, key_of, kind_of
from kubewright.project.registry import Project

_SHOWN = 20


async def undeploy(project: Project, config: Config, *, keep_crds: bool, timeout: float) -> None:
    folders = manifests(project)
    # Webhook configurations go first: once the manager has gone they would refuse every request.
    order = ["webhook", *["crd"] * (not keep_crds), "manager", "rbac"]
    objects = [obj for name in order for file in folders.get(name, {}).values() for obj in file]
    objects.sort(key=lambda obj: obj["kind"] == "Namespace")
    try:
        async with Client(config) as client:
            if not keep_crds:
                await _refuse_while_in_use(client, project)
            for obj in objects:
                await _delete(client, obj)
            await _await_gone(client, objects, timeout)
    except ApiError as error:
        raise InputError(f"cannot undeploy: {error}") from None


async def _listed(client: Client, kind: Kind) -> list[Json]:
    try:
        return [item async for page in client.pages(kind, metadata_only=True) for item in page["items"]]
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
