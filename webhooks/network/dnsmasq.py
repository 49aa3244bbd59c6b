from apis.network.v1beta1.dnsmasq import DNSMasq
from kubewright import Review, Webhook
from webhooks.common.rules import check_topology_ref


class DNSMasqWebhook(Webhook[DNSMasq]):
    async def default(self, dns: DNSMasq, old: DNSMasq | None, review: Review) -> None:
        dns.fill_defaults()
        # Others set this to have the defaults filled in.
        dns.metadata.annotations.pop("openstack.org/reconcile-trigger", None)

    async def validate(self, dns: DNSMasq, old: DNSMasq | None, review: Review) -> None:
        check_topology_ref(dns.spec.topology_ref, dns.namespace, review)
