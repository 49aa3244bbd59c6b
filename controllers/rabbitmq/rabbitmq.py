from functools import partial

from apis.rabbitmq.v1beta1.rabbitmq import (
    FOREIGN_CLUSTER,
    DefaultUser,
    RabbitMq,
    SecretReference,
    ServiceReference,
    default_user_secret,
)
from apis.rabbitmq.v1beta1.rabbitmqpolicy import RabbitMQPolicy
from apis.topology.v1beta1.topology import Topology
from controllers.common.children import await_rollout, own_child, retire
from controllers.common.conditions import step
from controllers.common.kinds import CONFIG_MAP, DISRUPTION_BUDGET, NODE, POD, SECRET, SERVICE, STATEFUL_SET
from controllers.common.rbac import RBAC_CONDITIONS, RBAC_KINDS, USE_NONROOT_SCC, apply_rbac
from controllers.common.secrets import BACKUP_LABELS, complete_secret
from controllers.common.tls import certificate_secret, hash_keys
from controllers.common.topology import TopologyUser, use_topology
from controllers.rabbitmq.cluster import config, servers, services
from controllers.rabbitmq.cluster.platform import NETWORK, Platform, detect_platform
from controllers.rabbitmq.cluster.safety import refuse_unsafe
from kubewright import Context, Json, Permission, Terminal, Waiting, digest, is_child_of

_GRANTS = (Permission("", ["endpoints"], ["get"]), Permission("", ["events"], ["create"]), USE_NONROOT_SCC)


class RabbitMqController(TopologyUser[RabbitMq]):
    supports_dry_run = True
    owns = (*RBAC_KINDS, SECRET, CONFIG_MAP, SERVICE, STATEFUL_SET, DISRUPTION_BUDGET, RabbitMQPolicy)
    reads = (NODE, NETWORK, FOREIGN_CLUSTER)
    edits = (POD, Topology)
    permissions = _GRANTS
    finalizer = "openstack.org/rabbitmq"
    conditions = (
        *RBAC_CONDITIONS,
        "TLSInputReady",
        "ServiceConfigReady",
        "CreateServiceReady",
        "DeploymentReady",
        "PDBReady",
    )
    optional_conditions = ("TopologyReady", "RabbitMQProxyActive")
    _platform: Platform | None = None

    def is_paused(self, cluster: RabbitMq) -> bool:
        return cluster.metadata.labels.get("rabbitmq.openstack.org/pauseReconciliation") == "true"

    async def reconcile(self, cluster: RabbitMq, ctx: Context) -> None:
        name, status = services.server_name(cluster), cluster.status
        running = await _own_servers(cluster, ctx)
        status.ready_count = running.get("status", {}).get("readyReplicas", 0) if running else 0
        await refuse_unsafe(cluster, running, ctx)
        platform = self._platform = self._platform or await detect_platform(ctx)

        with step(ctx, "TLSInputReady"):
            certificates = await _tls_inputs(cluster, ctx)
        await apply_rbac(ctx, name, cluster.namespace, _GRANTS)

        with step(ctx, "ServiceConfigReady"):
            await _ensure_credentials(cluster, ctx)
            configs = config.config_maps(cluster, platform)
            for each in configs:
                await ctx.apply(each)

        with step(ctx, "CreateServiceReady"):
            for each in services.services(cluster):
                await ctx.apply(each)

        placement = await use_topology(
            cluster, ctx, services.labels(cluster), servers.default_placement(cluster)
        )
        with step(ctx, "DeploymentReady"):
            inputs = digest([each["data"] for each in configs], certificates, cluster.spec.container_image)
            running = await ctx.apply(
                servers.stateful_set(cluster, platform, configs, placement, inputs, running)
            )
            await_rollout(running)
        await _complete(cluster, ctx)

    async def finalize(self, cluster: RabbitMq, ctx: Context) -> None:
        """Spares the brokers from waiting for a quorum that is leaving too. Orphaned ones are not leaving."""
        running = None if ctx.orphaning else await _own_servers(cluster, ctx)
        if running:
            for pod in await ctx.list(POD, labels={services.NAME_LABEL: cluster.name}):
                if is_child_of(pod, running):
                    await ctx.patch(pod, {"metadata": {"labels": {servers.SKIP_CHECKS_LABEL: "true"}}})
        await super().finalize(cluster, ctx)


async def _own_servers(cluster: RabbitMq, ctx: Context) -> Json | None:
    return await own_child(cluster, ctx, STATEFUL_SET, services.server_name(cluster))


async def _tls_inputs(cluster: RabbitMq, ctx: Context) -> list[object]:
    """What restarts the brokers when it changes."""
    tls = cluster.spec.tls
    if not tls.secret_name:
        return []
    pair = await certificate_secret(ctx, tls.secret_name)
    hash_keys(pair, "tls.crt", "tls.key")
    if (authority := await ctx.get(SECRET, tls.authority)) is None:
        raise Terminal(f"TLSInput is missing: CA Secret {tls.authority} does not exist")
    hash_keys(authority, "ca.crt")
    return [tls.secret_name, pair["data"], authority["data"]]


async def _ensure_credentials(cluster: RabbitMq, ctx: Context) -> None:
    labels, name = services.labels(cluster), default_user_secret(cluster.name)
    await complete_secret(ctx, f"{cluster.name}-erlang-cookie", labels, config.cookie)
    await complete_secret(ctx, name, labels | BACKUP_LABELS, partial(config.default_user, cluster))
    ctx.reveal(str(config.amqp_port(cluster)))  # it is in that Secret, and in much that a plan shows
    keys = {"username": "username", "password": "password"}
    cluster.status.default_user = DefaultUser(
        secret_reference=SecretReference(name=name, namespace=cluster.namespace, keys=keys),
        service_reference=ServiceReference(name=cluster.name, namespace=cluster.namespace),
    )


async def _complete(cluster: RabbitMq, ctx: Context) -> None:
    """What comes only once the brokers are ready."""
    several = cluster.spec.replicas > 1
    cluster.status.queue_type = cluster.queue_type
    with step(ctx, "PDBReady"):
        if several:
            await ctx.apply(services.disruption_budget(cluster))
    if several and cluster.queue_type == "Mirrored":
        await ctx.apply(services.mirroring_policy(cluster))
    if cluster.status.proxy_required:
        await retire(cluster, ctx, CONFIG_MAP, f"{cluster.name}-proxy-script")
    with step(ctx, "CreateServiceReady"):
        await _expose_pods(cluster, ctx)


async def _expose_pods(cluster: RabbitMq, ctx: Context) -> None:
    wanted = services.pod_services(cluster)
    if len(wanted) not in (0, cluster.spec.replicas):
        raise Terminal(
            f"spec.podOverride.services has {len(wanted)} entries for {cluster.spec.replicas} replicas"
        )
    made = [await ctx.apply(each) for each in wanted]
    if pending := [each["metadata"]["name"] for each in made if _lacks_address(each)]:
        raise Waiting(f"Create service in progress: no address yet for {', '.join(pending)}")
    hostnames = [f"{each['metadata']['name']}.{cluster.namespace}.svc" for each in made]
    for dropped in set(cluster.status.service_hostnames) - set(hostnames):
        await retire(cluster, ctx, SERVICE, dropped.partition(".")[0])
    cluster.status.service_hostnames = hostnames


def _lacks_address(service: Json) -> bool:
    addresses = service.get("status", {}).get("loadBalancer", {}).get("ingress")
    return service["spec"].get("type") == "LoadBalancer" and not addresses
