from collections.abc import Iterator
from contextlib import contextmanager

from apis.nfsprovisioner.v1alpha1 import rules
from apis.nfsprovisioner.v1alpha1.nfsprovisioner import NFSProvisioner
from controllers.common import kinds
from controllers.common.children import grow_claim, own_child
from controllers.common.rbac import RBAC_KINDS
from controllers.nfsprovisioner import objects, status
from controllers.nfsprovisioner.sharing import SCC_USERS, SUBJECTS, choose_provisioner, contest
from kubewright import (
    ApiError,
    Context,
    Controller,
    Failure,
    Json,
    Keep,
    OwnershipConflict,
    Report,
    Waiting,
    is_child_of,
    rolled_out,
)

_RETRY_REFUSAL = 300


class NFSProvisionerController(Controller[NFSProvisioner]):
    supports_dry_run = True
    owns = (
        *RBAC_KINDS,
        *(kinds.CLAIM, kinds.DEPLOYMENT, kinds.SERVICE),
        *(kinds.CLUSTER_ROLE, kinds.CLUSTER_ROLE_BINDING, kinds.SCC, kinds.STORAGE_CLASS),
    )
    reads = (kinds.POD, kinds.VOLUME)
    permissions = (*objects.LOCK_RIGHTS, *objects.RUNNER_RIGHTS)
    finalizer = "nfsprovisioner.finalizers.jhouse.io"
    sees = "cluster"
    workers = 1  # so that two new servers never choose the same provisioner name

    async def reconcile(self, nfs: NFSProvisioner, ctx: Context) -> None:
        with _refusals():
            await _observe(nfs, ctx)
            with ctx.validating(status.INVALID) as errors:
                rules.check(nfs, errors)
            namespaces, defeat = await contest(nfs, ctx)
            if defeat:
                raise OwnershipConflict(defeat)
            provisioner = await choose_provisioner(nfs, ctx)

            if await ctx.serves(kinds.SCC):
                await SCC_USERS.join(ctx, nfs.namespace, namespaces)
            await _provide_claim(nfs, ctx)
            for obj in objects.account_and_role(nfs):
                await ctx.apply(obj)
            await ctx.apply(objects.cluster_role(), keep=Keep.SHARED, adopt=True)
            await SUBJECTS.join(ctx, nfs.namespace, namespaces)
            server = await ctx.apply(objects.deployment(nfs, provisioner))
            await ctx.apply(objects.service(nfs))
            await _publish_class(nfs, provisioner, ctx)
            await _observe(nfs, ctx)
        _await_server(server)

    async def finalize(self, nfs: NFSProvisioner, ctx: Context) -> None:
        """The StorageClass goes afterwards, as any child does. An orphaned server keeps its rights."""
        if ctx.orphaning:
            return
        namespaces, defeat = await contest(nfs, ctx)
        if defeat:
            return
        if await ctx.serves(kinds.SCC):
            await SCC_USERS.leave(ctx, nfs.namespace, namespaces)
        in_use = await SUBJECTS.leave(ctx, nfs.namespace, namespaces)
        if role := await ctx.get(kinds.CLUSTER_ROLE, objects.RUNNER_ROLE):
            await (ctx.disown(role) if in_use else ctx.delete(role))
        await _warn_of_volumes(nfs, ctx)

    def report(self, nfs: NFSProvisioner, report: Report) -> None:
        status.report(nfs, report.outcome)


@contextmanager
def _refusals() -> Iterator[None]:
    """What the server refuses is not retried with backoff, but on a change or after some minutes."""
    try:
        yield
    except (ApiError, OwnershipConflict) as error:
        if isinstance(error, ApiError) and error.code not in (401, 403, 422):
            raise
        raise Failure(str(error), reason=status.REFUSED, retry_after=_RETRY_REFUSAL) from error


async def _observe(nfs: NFSProvisioner, ctx: Context) -> None:
    if server := await own_child(nfs, ctx, kinds.DEPLOYMENT, objects.SERVER):
        status.observe_server(nfs, server, await ctx.list(kinds.POD, labels=objects.server_labels(nfs)))
    else:
        status.observe_server(nfs, None, [])


async def _provide_claim(nfs: NFSProvisioner, ctx: Context) -> None:
    spec = nfs.spec
    if spec.pvc:
        await ctx.require(kinds.CLAIM, spec.pvc)
    if not spec.creates_claim:
        return
    claim = await ctx.apply(
        objects.claim(spec.storage_size or "10Gi", spec.sc_for_nfs_pvc or None), once=True
    )
    if (size := rules.size_of(spec)) and is_child_of(claim, nfs):
        async with ctx.part("resize"):  # a class that cannot expand holds up nothing else
            with _refusals():
                await grow_claim(ctx, claim, size)


async def _publish_class(nfs: NFSProvisioner, provisioner: str, ctx: Context) -> None:
    existing = await ctx.get(kinds.STORAGE_CLASS, nfs.spec.class_name)
    adopted = existing is not None and objects.MADE_FOR not in existing["metadata"].get("annotations", ())
    await ctx.apply(objects.storage_class(nfs, provisioner), once=adopted, adopt=adopted)


def _await_server(server: Json) -> None:
    if stall := status.stall_of(server):
        raise status.Stalled(f"Deployment {objects.SERVER}: {stall}", reason=status.UNAVAILABLE)
    if not (rolled_out(server) and server.get("status", {}).get("availableReplicas")):
        raise Waiting(f"Deployment {objects.SERVER} is not available yet", reason=status.UNAVAILABLE)


async def _warn_of_volumes(nfs: NFSProvisioner, ctx: Context) -> None:
    if await own_child(nfs, ctx, kinds.STORAGE_CLASS, nfs.spec.class_name):
        volumes = await ctx.list(kinds.VOLUME, live=True, watch=False)
        if count := sum(volume["spec"].get("storageClassName") == nfs.spec.class_name for volume in volumes):
            message = f"{count} volume(s) of StorageClass {nfs.spec.class_name} lose their server"
            ctx.event("VolumesInUse", message, warning=True)
