import asyncio

from apis.rabbitmq.v1beta1 import rules
from apis.rabbitmq.v1beta1.rabbitmq import FOREIGN_CLUSTER, RabbitMq, rabbitmq_image, version_of
from kubewright import ApiError, Review, Webhook
from webhooks.common.rules import check_name, check_topology_ref, warn_of_long_name
from webhooks.rabbitmq.override import check_stateful_set_override

_FORMER_DEFAULT_GRACE = 604800


class RabbitMqWebhook(Webhook[RabbitMq]):
    reads = (FOREIGN_CLUSTER,)
    timeout = 30  # the first override.statefulSet imports the built-in models, slowly on a busy manager

    async def default(self, cluster: RabbitMq, old: RabbitMq | None, review: Review) -> None:
        spec = cluster.spec
        spec.container_image = spec.container_image or rabbitmq_image()
        if spec.tls.secret_name:
            spec.tls.ca_secret_name = spec.tls.authority
            spec.tls.disable_non_tls_listeners = True
        if not spec.queue_type:
            spec.queue_type = "Quorum" if old is None or old.queue_type == "Quorum" else "Mirrored"
        if spec.queue_type == "Mirrored" and _targets_four(cluster):
            spec.queue_type = "Quorum"
        if spec.termination_grace_period_seconds == _FORMER_DEFAULT_GRACE:
            spec.termination_grace_period_seconds = 60

    async def validate(self, cluster: RabbitMq, old: RabbitMq | None, review: Review) -> None:
        spec = cluster.spec
        if old is None:
            await _check_creation(cluster, review)
        elif spec == old.spec:
            return
        else:
            _check_update(cluster, old, review)
        check_topology_ref(spec.topology_ref, cluster.namespace, review)
        rules.check_plugins(cluster, review)

        if spec.queue_type == "Mirrored" and _targets_four(cluster):
            review.invalid("spec.queueType", "RabbitMQ 4 has no mirrored queues")
        elif spec.queue_type == "Mirrored" and (old or cluster).config_version >= (4,):
            review.warn("spec.queueType: RabbitMQ 4 is assumed, and has no mirrored queues")
        if spec.override.stateful_set is not None:
            if problem := await asyncio.to_thread(check_stateful_set_override, spec.override.stateful_set):
                review.invalid("spec.override", f"invalid spec override: {problem}")
            else:
                review.warn("spec.override.statefulset is deprecated, and has no effect")


def _targets_four(cluster: RabbitMq) -> bool:
    return version_of(cluster.spec.target_version or "0") >= (4,)


async def _check_creation(cluster: RabbitMq, review: Review) -> None:
    check_name(cluster.name, review)
    warn_of_long_name(cluster.name, "-server", review)
    try:
        if await review.get(FOREIGN_CLUSTER, cluster.name, live=True):
            review.forbidden("metadata.name", rules.NO_TAKEOVER)
    except ApiError as error:
        if error.code != 403:
            raise


def _check_update(cluster: RabbitMq, old: RabbitMq, review: Review) -> None:
    spec = cluster.spec
    if spec.replicas < old.spec.replicas:
        review.forbidden("spec.replicas", f"must not go below {old.spec.replicas}: brokers cannot be removed")
    if spec.target_version != old.spec.target_version:
        rules.check_version(
            spec.target_version, old.status.current_version or old.spec.target_version, review
        )
    if spec.queue_type != old.spec.queue_type:
        rules.check_queue_type(spec.queue_type, old.status.queue_type, review)
    if spec.persistence != old.spec.persistence:
        review.warn("spec.persistence does not change a cluster that exists; resize its claims instead")
