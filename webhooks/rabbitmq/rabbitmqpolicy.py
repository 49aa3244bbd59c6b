from apis.rabbitmq.v1beta1.rabbitmqpolicy import RabbitMQPolicy
from apis.rabbitmq.v1beta1.rules import check_broker_name, check_pattern
from kubewright import Review, Webhook


class RabbitMQPolicyWebhook(Webhook[RabbitMQPolicy]):
    async def default(self, policy: RabbitMQPolicy, old: RabbitMQPolicy | None, review: Review) -> None:
        policy.spec.name = policy.spec.name or policy.name

    async def validate(self, policy: RabbitMQPolicy, old: RabbitMQPolicy | None, review: Review) -> None:
        spec, name = policy.spec, policy.spec.name or policy.name
        if old is None and (problem := check_broker_name(name)):
            review.invalid("spec.name", problem)
        elif old and spec.rabbitmq_cluster_name != old.spec.rabbitmq_cluster_name:
            review.forbidden("spec.rabbitmqClusterName", "cannot be changed")
        elif old and name != (old.spec.name or old.name):
            review.forbidden("spec.name", "cannot be changed")
        else:
            review.invalid("spec.pattern", check_pattern(spec.pattern))
