from apis.instanceha.v1beta1.instanceha import InstanceHa
from kubewright import Review, Webhook
from webhooks.common.rules import check_topology_ref

_INSECURE_CIPHERS = ("NULL", "ENULL", "ANULL", "ALL")


class InstanceHaWebhook(Webhook[InstanceHa]):
    async def default(self, ha: InstanceHa, old: InstanceHa | None, review: Review) -> None:
        ha.spec.fill_defaults()

    async def validate(self, ha: InstanceHa, old: InstanceHa | None, review: Review) -> None:
        cloud = ha.spec.open_stack_cloud
        check_topology_ref(ha.spec.topology_ref, ha.namespace, review)
        if old and old.spec.open_stack_cloud not in ("", cloud):
            review.forbidden("spec.openStackCloud", f"cannot change from {old.spec.open_stack_cloud}")
        if old is None:
            for other in await review.list(InstanceHa, live=True):
                if other.name != ha.name and other.spec.open_stack_cloud == cloud:
                    review.forbidden("spec.openStackCloud", f"InstanceHa {other.name} already guards {cloud}")
        for item in ha.spec.metrics_tls.cipher_suites.split(":"):
            name = item.strip().lstrip("+").upper()
            if name in _INSECURE_CIPHERS or name.startswith("@SECLEVEL=0"):
                review.invalid("spec.metricsTLS.cipherSuites", f"{item} allows insecure ciphers")
