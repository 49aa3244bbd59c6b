from apis.bench.v1.item import Item

from kubewright import Review, Webhook


class ItemWebhook(Webhook[Item]):
    async def validate(self, item: Item, old: Item | None, review: Review) -> None:
        if item.spec.revision < 0:
            review.invalid("spec.revision", "must not be negative")
