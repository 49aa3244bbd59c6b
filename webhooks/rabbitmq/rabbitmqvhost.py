from apis.rabbitmq.v1beta1.rabbitmqvhost import RabbitMQVhost
from apis.rabbitmq.v1beta1.rules import check_vhost_name
from kubewright import Review, Webhook


class RabbitMQVhostWebhook(Webhook[RabbitMQVhost]):
    async def default(self, vhost: RabbitMQVhost, old: RabbitMQVhost | None, review: Review) -> None:
        vhost.spec.name = vhost.spec.name or "/"

    async def validate(self, vhost: RabbitMQVhost, old: RabbitMQVhost | None, review: Review) -> None:
        if old is None:
            review.invalid("spec.name", check_vhost_name(vhost.spec.name))
        elif vhost.spec.rabbitmq_cluster_name != old.spec.rabbitmq_cluster_name:
            review.forbidden("spec.rabbitmqClusterName", "cannot be changed")
        elif vhost.spec.name != old.spec.name:
            review.forbidden("spec.name", "cannot be changed")
