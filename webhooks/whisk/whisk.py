from apis.whisk.v1 import inventory, rules
from apis.whisk.v1.block import AUTO
from apis.whisk.v1.whisk import Whisk, WhiskSpec
from kubewright import FieldErrors, Review, Webhook
from webhooks.whisk.advice import advice, advice_on_change


class WhiskWebhook(Webhook[Whisk]):
    """Defaults and detected values are never stored, so there is no defaulter."""

    async def validate(self, whisk: Whisk, old: Whisk | None, review: Review) -> None:
        spec = whisk.spec
        if old and _as_written(old.spec) == _as_written(spec):
            return
        rules.check(spec, review)
        for other in () if old else await review.list(Whisk, live=True):
            if other.name != whisk.name:
                review.forbidden("metadata.namespace", f"it already holds the Whisk {other.name}")
        if not rules.is_readable(spec, FieldErrors()):
            return
        warnings = list(advice(spec))
        if old and rules.is_readable(old.spec, FieldErrors()):
            _check_change(spec, old.spec, review)
            warnings += advice_on_change(spec, old.spec)
        for warning in warnings:
            review.warn(warning)


def _as_written(spec: WhiskSpec) -> object:
    return spec.to_json(), spec.model_fields_set


def _check_change(spec: WhiskSpec, old: WhiskSpec, review: Review) -> None:
    for switch, group in rules.unmet_needs(spec):
        for needed in old.on.intersection(group):
            review.forbidden(f"spec.components.{needed}", f"the {switch} component needs it")
    before = inventory.volumes(old)
    for path, size in inventory.volumes(spec).items():
        if size < before.get(path, size):
            review.forbidden(inventory.as_written(spec, path), f"cannot shrink from {before[path]} to {size}")
    if old.nuvolaris.storageclass not in (AUTO, spec.nuvolaris.storageclass):
        review.forbidden("spec.nuvolaris.storageclass", "cannot change: claims stay in their class")
