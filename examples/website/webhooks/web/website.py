from datetime import timedelta

from kubewright import Review, Webhook, check_dns_label, check_dns_subdomain

from apis.web.v1.website import Website


class WebsiteWebhook(Webhook[Website]):
    async def default(self, website: Website, old: Website | None, review: Review) -> None:
        website.spec.host = website.spec.host or f"{website.name}.{website.namespace}.example.com"

    async def validate(self, website: Website, old: Website | None, review: Review) -> None:
        review.invalid("metadata.name", check_dns_label(website.name))
        review.invalid("spec.host", check_dns_subdomain(website.spec.host))
        if website.spec.dns.ttl < timedelta(seconds=30):
            review.invalid("spec.dns.ttl", "must be at least 30s")
        if old and old.spec.dns.token_secret != website.spec.dns.token_secret:
            review.forbidden("spec.dns.tokenSecret", "cannot be changed; put the new token in the Secret")
