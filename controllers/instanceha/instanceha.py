from apis.instanceha.v1beta1.instanceha import InstanceHa
from controllers.common.children import await_rollout, own_child
from controllers.common.conditions import step
from controllers.common.kinds import ATTACHMENT, CONFIG_MAP, DEPLOYMENT, POD, SCC, SECRET, SERVICE
from controllers.common.nodesets import NODE_SET
from controllers.common.rbac import RBAC_CONDITIONS, RBAC_KINDS, apply_rbac
from controllers.common.topology import TopologyUser, use_topology
from controllers.instanceha import inputs, networks, objects
from controllers.instanceha.keys import keep_heartbeat_keys
from kubewright import Context, Json, Keep, Permission, Terminal, Waiting, digest, oldest_first

HOME = "instanceha.openstack.org/home-namespace"
"""Where the object was made. A backup keeps it, and so a copy in another namespace knows that it is one."""


class InstanceHaController(TopologyUser[InstanceHa]):
    supports_dry_run = True
    owns = (*RBAC_KINDS, CONFIG_MAP, SECRET, SERVICE, DEPLOYMENT)
    reads = (POD, ATTACHMENT, NODE_SET, SCC)
    permissions = (Permission("", ["events"], ["create", "patch"]),)
    finalizer = "openstack.org/instanceha"
    conditions = (
        *RBAC_CONDITIONS,
        "InputReady",
        "TLSInputReady",
        "CreateServiceReady",
        "NetworkAttachmentsReady",
        "DeploymentReady",
    )

    async def reconcile(self, ha: InstanceHa, ctx: Context) -> None:
        ha.spec.fill_defaults()  # the webhooks may be off
        home = await _home_namespace(ha, ctx)
        if home != ha.namespace:
            ha.spec.disabled = "True"  # it has the original's credentials, and would fence the same hosts
        await apply_rbac(ctx, objects.account_name(ha), ha.namespace, self.permissions)

        with step(ctx, "InputReady"):
            await _refuse_second_agent(ha, ctx)
            credentials = await inputs.credentials(ha, ctx)
        with step(ctx, "TLSInputReady"):
            certificate, trusted = await inputs.tls(ha, ctx)

        config = await ctx.apply(objects.default_config(ha), once=True, keep=Keep.SHARED)
        program = await ctx.apply(objects.program(ha))
        keys = await keep_heartbeat_keys(ha, ctx)
        with step(ctx, "CreateServiceReady"):
            await ctx.apply(objects.service(ha))
        with step(ctx, "NetworkAttachmentsReady"):
            await networks.require_definitions(ha, ctx)

        pod = objects.PodInputs(
            image=await inputs.image(ha, ctx),
            certificate=certificate,
            config_hash=digest(credentials, trusted, config.get("data"), program["data"], keys),
            placement=await use_topology(ha, ctx, objects.selector(ha), {}),
            openshift=await ctx.serves(SCC),
        )
        with step(ctx, "DeploymentReady"):
            await_rollout(await _deploy(ha, pod, ctx))
        with step(ctx, "NetworkAttachmentsReady"):
            await networks.publish_addresses(ha, ctx)
        if home != ha.namespace:
            raise Waiting(
                f"this is a copy from namespace {home}, so its agent is disabled; once no other agent "
                f"guards its cloud, remove the annotation {HOME}"
            )


async def _home_namespace(ha: InstanceHa, ctx: Context) -> str:
    home = ha.metadata.annotations.get(HOME) or ha.namespace
    await ctx.patch(ha, {"metadata": {"annotations": {HOME: home}}})
    return home


async def _refuse_second_agent(ha: InstanceHa, ctx: Context) -> None:
    same = [
        each for each in await ctx.list(InstanceHa) if each.spec.open_stack_cloud == ha.spec.open_stack_cloud
    ]
    deployed = [each for each in same if await own_child(each, ctx, DEPLOYMENT, each.name)]
    first = oldest_first(deployed or same or [ha])[0]
    if first.name != ha.name:
        raise Terminal(f"InstanceHa {first.name} already guards {ha.spec.open_stack_cloud}")


async def _deploy(ha: InstanceHa, pod: objects.PodInputs, ctx: Context) -> Json:
    present = await own_child(ha, ctx, DEPLOYMENT, ha.name)
    if present and present["spec"]["selector"].get("matchLabels", {}).get("service") != ha.name:
        await ctx.delete(present)
    return await ctx.apply(objects.deployment(ha, pod))
