"""How several NFSProvisioners get along: who wins a clash, provisioner names, and shared objects."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from apis.nfsprovisioner.v1alpha1.nfsprovisioner import NFSProvisioner
from apis.nfsprovisioner.v1alpha1.rules import clash
from controllers.common.kinds import DEPLOYMENT, STORAGE_CLASS
from controllers.nfsprovisioner import objects
from controllers.nfsprovisioner.objects import PROVISIONER_FLAG, SERVER
from kubewright import (
    ALL_NAMESPACES,
    Context,
    Json,
    Keep,
    OwnershipConflict,
    is_child_of,
    is_unclaimed,
    kind_of,
    oldest_first,
)

FIRST_PROVISIONER = "example.com/nfs"


async def contest(nfs: NFSProvisioner, ctx: Context) -> tuple[set[str], str | None]:
    """The namespaces whose object may run, and why this one may not, if so. In a clash the older wins."""
    by_namespace: dict[str, NFSProvisioner] = {}
    by_class: dict[str, NFSProvisioner] = {}
    defeat = None
    everyone = await ctx.list(NFSProvisioner, namespace=ALL_NAMESPACES)
    for each in oldest_first(everyone):
        rivals = [
            older for older in (by_namespace.get(each.namespace), by_class.get(each.spec.class_name)) if older
        ]
        found = clash(each, oldest_first(rivals)[0]) if rivals else None
        if not found:
            by_namespace[each.namespace] = by_class[each.spec.class_name] = each
        elif each.metadata.uid == nfs.metadata.uid:
            defeat = found[1]
    return set(by_namespace), defeat


def _provisioner_of(server: Json) -> str:
    arguments = [
        text.strip("'\"") for text in server["spec"]["template"]["spec"]["containers"][0].get("args", ())
    ]
    flags = (text.removeprefix(PROVISIONER_FLAG) for text in arguments if text.startswith(PROVISIONER_FLAG))
    return next(flags, FIRST_PROVISIONER)


async def choose_provisioner(nfs: NFSProvisioner, ctx: Context) -> str:
    """The name in the object's class or server; for a new object, one that no other server answers to."""
    existing = await ctx.get(STORAGE_CLASS, nfs.spec.class_name)
    if existing and is_child_of(existing, nfs):
        return str(existing["provisioner"])
    if existing and not (is_unclaimed(existing) and existing["provisioner"] == FIRST_PROVISIONER):
        raise OwnershipConflict(
            f"StorageClass {nfs.spec.class_name} exists, for provisioner {existing['provisioner']}"
        )
    if existing:
        return FIRST_PROVISIONER
    server = await ctx.get(DEPLOYMENT, SERVER)
    if server and server["metadata"].get("ownerReferences"):
        return _provisioner_of(server)
    servers = await ctx.list(
        DEPLOYMENT, namespace=ALL_NAMESPACES, labels={"app": SERVER}, live=True, watch=False
    )
    taken = {_provisioner_of(each) for each in servers if each["metadata"]["namespace"] != nfs.namespace}
    # A server without an owner may be a restored copy, whose original still answers to its name.
    if server and _provisioner_of(server) not in taken:
        return _provisioner_of(server)
    taken |= {each["provisioner"] for each in await ctx.list(STORAGE_CLASS, live=True, watch=False)}
    return f"{nfs.namespace}.cache.jhouse.com/nfs" if FIRST_PROVISIONER in taken else FIRST_PROVISIONER


@dataclass(frozen=True)
class Roster:
    """A list in a shared object, with one entry for each namespace that has a server."""

    build: Callable[[], Json]
    field: str
    entry: Callable[[str], Any]
    namespace_in: Callable[[Any], str]

    async def read(self, ctx: Context) -> Json | None:
        template = self.build()
        return await ctx.get(kind_of(template), template["metadata"]["name"])

    async def _kept(self, ctx: Context, live: Json, namespaces: set[str]) -> list[Any]:
        """The entries of these namespaces, of servers that are orphaned or half restored, and of others."""
        kept = []
        for entry in live.get(self.field) or ():
            space = self.namespace_in(entry)
            is_foreign = not space or entry != self.entry(space)
            if is_foreign or space in namespaces or await ctx.get(DEPLOYMENT, SERVER, namespace=space):
                kept.append(entry)
        return kept

    async def join(self, ctx: Context, namespace: str, namespaces: set[str]) -> None:
        shared, entries, ours = self.build(), [], self.entry(namespace)
        if live := await self.read(ctx):
            shared["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"]
            entries = await self._kept(ctx, live, namespaces)
        shared[self.field] = entries if ours in entries else [*entries, ours]
        await ctx.apply(shared, keep=Keep.SHARED, adopt=True)

    async def leave(self, ctx: Context, namespace: str, namespaces: set[str]) -> bool:
        """Returns whether the shared object stays, which it does while any entry is left."""
        if not (live := await self.read(ctx)):
            return False
        rest = [entry for entry in await self._kept(ctx, live, namespaces) if entry != self.entry(namespace)]
        if rest:
            await ctx.disown(await ctx.patch(live, {self.field: rest}, if_unchanged=True))
        else:
            await ctx.delete(live)
        return bool(rest)


SUBJECTS = Roster(
    objects.cluster_role_binding, "subjects", objects.subject, lambda it: it.get("namespace", "")
)
SCC_USERS = Roster(
    objects.scc, "users", objects.scc_user, lambda it: it.rpartition(":")[0].rpartition(":")[2]
)
