from datetime import timedelta

from kubewright import Conversion

from apis.web.v1.website import Dns
from apis.web.v1.website import Website as WebsiteV1
from apis.web.v1alpha1.website import Website as WebsiteV1alpha1


class WebsiteV1alpha1Conversion(Conversion[WebsiteV1alpha1, WebsiteV1]):
    """`image` and `host` carry over by name, and `replicas` travels in an annotation."""

    def to_hub(self, spoke: WebsiteV1alpha1, hub: WebsiteV1) -> None:
        ttl = timedelta(seconds=spoke.spec.ttl_seconds)
        hub.spec.dns = Dns(token_secret=spoke.spec.token_secret, ttl=ttl)

    def from_hub(self, hub: WebsiteV1, spoke: WebsiteV1alpha1) -> None:
        spoke.spec.token_secret = hub.spec.dns.token_secret
        spoke.spec.ttl_seconds = int(hub.spec.dns.ttl.total_seconds())
