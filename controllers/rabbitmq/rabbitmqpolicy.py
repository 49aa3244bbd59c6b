from apis.rabbitmq.v1beta1.rabbitmq import RabbitMq
from apis.rabbitmq.v1beta1.rabbitmqpolicy import RabbitMQPolicy
from apis.rabbitmq.v1beta1.rabbitmqvhost import RabbitMQVhost
from apis.rabbitmq.v1beta1.rules import check_broker_name
from controllers.common.kinds import SECRET
from controllers.rabbitmq.dependant import BrokerController, name_in_broker, referenced_vhost, require_valid
from controllers.rabbitmq.planned import Known
from kubewright import Context, Terminal


class RabbitMQPolicyController(BrokerController[RabbitMQPolicy]):
    noun = "policy"
    supports_dry_run = True
    reads = (RabbitMq, RabbitMQVhost, SECRET)
    finalizer = "rabbitmqpolicy.openstack.org/finalizer"
    conditions = ("RabbitMQPolicyReady",)

    async def reconcile(self, policy: RabbitMQPolicy, ctx: Context) -> None:
        spec, status = policy.spec, policy.status
        with self.reporting(ctx):
            require_valid("spec.name", check_broker_name(name := spec.name or policy.name))
            if not isinstance(spec.definition, dict):
                raise Terminal("spec.definition must be a map")
            broker = await self.broker(policy, ctx)
            vhost = name_in_broker(await referenced_vhost(spec.vhost_ref, ctx))
            if (status.vhost, status.policy_name) != (vhost, name):
                if status.vhost and status.policy_name:
                    await broker.delete("policies", status.vhost, status.policy_name)
                status.vhost, status.policy_name = vhost, name
                await ctx.checkpoint()
            settings = {"pattern": spec.pattern, "definition": spec.definition, "priority": spec.priority}
            await broker.put("policies", vhost, name, body=settings | {"apply-to": spec.apply_to})

    async def finalize(self, policy: RabbitMQPolicy, ctx: Context) -> None:
        spec, status = policy.spec, policy.status
        name, vhost = status.policy_name or spec.name or policy.name, status.vhost
        if not vhost:
            referenced = await ctx.get(RabbitMQVhost, spec.vhost_ref)
            vhost = referenced.spec.name if referenced else "" if spec.vhost_ref else "/"
        with self.reporting(ctx):
            if vhost and not check_broker_name(name) and (broker := await self.remaining_broker(policy, ctx)):
                await broker.delete("policies", vhost, name)

    async def known(self, policy: RabbitMQPolicy, ctx: Context) -> Known:
        return {("policies", policy.status.vhost, policy.status.policy_name): {}}
