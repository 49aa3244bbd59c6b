"""Stops a pass before its first write if going on could cost data. Admission may be switched off."""

import re

from apis.rabbitmq.v1beta1 import rules
from apis.rabbitmq.v1beta1.rabbitmq import DEFAULT_VERSION, FOREIGN_CLUSTER, RabbitMq
from controllers.rabbitmq.cluster.platform import find
from controllers.rabbitmq.cluster.servers import VERSION_ANNOTATION
from kubewright import Context, Failure, FieldErrors, Json, Terminal

_RECONFIGURED = "rabbitmq.openstack.org/clients-reconfigured"
_OLDEST_VERSION = "3.9"


async def refuse_unsafe(cluster: RabbitMq, running: Json | None, ctx: Context) -> None:
    spec, status = cluster.spec, cluster.status
    if status.old_cr_cleaned != "True":
        if await find(ctx, FOREIGN_CLUSTER, cluster.name):
            raise Failure(rules.NO_TAKEOVER, retry_after=30)
        status.old_cr_cleaned = "True"
    if status.upgrade_phase:
        raise Terminal(f"infra-operator is wiping the storage ({status.upgrade_phase}); let it finish first")
    await _require_no_proxy(cluster, ctx)

    status.current_version = _data_version(cluster, running)
    errors = FieldErrors()
    rules.check_version(spec.target_version, status.current_version, errors)
    rules.check_queue_type(spec.queue_type, status.queue_type, errors)
    rules.check_plugins(cluster, errors)
    if running and spec.replicas < (present := running["spec"]["replicas"]):
        errors.forbidden("spec.replicas", f"must not go below {present}: brokers cannot be removed")
    if errors.causes:
        raise Terminal(f"nothing was changed: {errors}")


def _data_version(cluster: RabbitMq, running: Json | None) -> str:
    """The StatefulSet's record wins: it survives a lost status, and an administrator can correct it."""
    if not running:
        return cluster.status.current_version or cluster.spec.target_version or DEFAULT_VERSION
    recorded: str = running["metadata"].get("annotations", {}).get(VERSION_ANNOTATION, "")
    if recorded and not re.fullmatch(r"[0-9]+\.[0-9]+(\.[0-9]+)?", recorded):
        raise Terminal(f"the StatefulSet's annotation {VERSION_ANNOTATION} must be X.Y or X.Y.Z")
    return recorded or cluster.status.current_version or _OLDEST_VERSION


async def _require_no_proxy(cluster: RabbitMq, ctx: Context) -> None:
    if cluster.metadata.annotations.get(_RECONFIGURED) == "true":
        cluster.status.proxy_required = "False"
        await ctx.checkpoint()
        await ctx.patch(cluster, {"metadata": {"annotations": {_RECONFIGURED: None}}})
    if cluster.status.proxy_required == "True":
        raise Terminal(
            "clients depend on infra-operator's AMQP proxy, which is not supported; once they declare "
            f"durable queues, set the annotation {_RECONFIGURED}=true"
        )
