from collections.abc import Iterable

from apis.memcached.v1beta1.memcached import Memcached
from controllers.common.children import await_rollout, own_child
from controllers.common.conditions import step
from controllers.common.kinds import CONFIG_MAP, SECRET, SERVICE, STATEFUL_SET
from controllers.common.pods import spread_over_nodes
from controllers.common.rbac import RBAC_CONDITIONS, RBAC_KINDS, USE_NONROOT_SCC, apply_rbac
from controllers.common.tls import certificate_secret, hash_keys, tls_files
from controllers.common.topology import TopologyUser, holds_topology, use_topology
from controllers.memcached import objects
from controllers.memcached.objects import PLAIN_PORT, TLS_PORT
from kubewright import Context, Json, Waiting, digest

_MTLS_READY = "MTLS Certificate Ready"


class MemcachedController(TopologyUser[Memcached]):
    supports_dry_run = True
    owns = (*RBAC_KINDS, CONFIG_MAP, SERVICE, STATEFUL_SET)
    reads = (SECRET,)
    permissions = (USE_NONROOT_SCC,)
    finalizer = "openstack.org/memcached"
    conditions = (
        *RBAC_CONDITIONS,
        "TLSInputReady",
        "ServiceConfigReady",
        "CreateServiceReady",
        "DeploymentReady",
    )
    optional_conditions = ("TopologyReady", _MTLS_READY)

    def expected_conditions(self, memcached: Memcached) -> Iterable[str]:
        return (*self.conditions, _MTLS_READY) if memcached.spec.tls.mtls.enabled else self.conditions

    def needs_finalizer(self, memcached: Memcached) -> bool:
        return holds_topology(memcached)

    async def reconcile(self, memcached: Memcached, ctx: Context) -> None:
        status = memcached.status
        await apply_rbac(ctx, objects.account_name(memcached), memcached.namespace, self.permissions)

        with step(ctx, "TLSInputReady"):
            tls = await tls_files(ctx, memcached.spec.tls, "memcached")
        hashes = tls.hashes | await _check_client_certificate(memcached, ctx)

        with step(ctx, "ServiceConfigReady"):
            config = await ctx.apply(objects.config_map(memcached, tls))
            hashes[config["metadata"]["name"]] = digest(config["data"])
            status.hash = hashes | {"input": digest(hashes)}

        with step(ctx, "CreateServiceReady"):
            _publish_addresses(memcached, await ctx.apply(objects.service(memcached)))

        apart = {"affinity": spread_over_nodes("service", memcached.name)}
        placement = await use_topology(memcached, ctx, objects.match_labels(memcached), apart)

        with step(ctx, "DeploymentReady"):
            running = await own_child(memcached, ctx, STATEFUL_SET, memcached.name)
            wanted = objects.stateful_set(memcached, tls, placement, status.hash["input"], running)
            servers = await ctx.apply(wanted)
            status.ready_count = servers.get("status", {}).get("readyReplicas", 0)
            await_rollout(servers)


async def _check_client_certificate(memcached: Memcached, ctx: Context) -> dict[str, str]:
    mtls = memcached.spec.tls.mtls
    memcached.status.mtls_cert = ""
    if not mtls.enabled:
        return {}
    with step(ctx, _MTLS_READY, "Input data complete"):
        if not (name := mtls.auth_cert_secret.secret_name):
            raise Waiting("Waiting for MTLS Certificate")
        hashed = hash_keys(await certificate_secret(ctx, name), "tls.crt", "tls.key")
    memcached.status.mtls_cert = name
    return {"ClientCert": hashed}


def _publish_addresses(memcached: Memcached, service: Json) -> None:
    name, status = memcached.name, memcached.status
    hosts = [f"{name}-{index}.{name}.{memcached.namespace}.svc" for index in range(memcached.spec.replicas)]
    family = service["spec"].get("ipFamilies", ["IPv4"])[0]
    inet = "inet6:[{}]" if family == "IPv6" else "inet:{}"
    status.tls_support = bool(memcached.spec.tls.secret_name)
    status.server_list = [f"{host}:{TLS_PORT if status.tls_support else PLAIN_PORT}" for host in hosts]
    status.server_list_with_inet = [f"{inet.format(host)}:{PLAIN_PORT}" for host in hosts]
