"""The AdmissionReview protocol: from a request to its response."""

import base64
from typing import Any

import jsonpatch
import orjson
import structlog
from prometheus_client import Counter
from pydantic import ValidationError

from kubewright.admission.bookkeeping import is_bookkeeping
from kubewright.admission.webhook import Denied, Review, Webhook, access_of
from kubewright.cache.cache import Cache
from kubewright.model.base import Json
from kubewright.model.errors import Cause, field_errors
from kubewright.model.kinds import Kind
from kubewright.model.lenient import parse_leniently
from kubewright.model.merge import fit
from kubewright.model.objects import parse, to_json
from kubewright.text.redaction import LOG_SCOPE, Redactor

log = structlog.get_logger()
_PANICS = Counter("controller_runtime_webhook_panics", "Reviews that raised an unexpected exception.")
_REASONS = {400: "BadRequest", 403: "Forbidden", 409: "Conflict", 422: "Invalid", 500: "InternalError"}


class Reviewer:
    def __init__(self, webhook: Webhook[Any], cache: Cache) -> None:
        self._webhook = webhook
        self._cache = cache
        self._access = access_of(type(webhook))
        self._form = webhook.kind

    async def mutate(self, review: Json) -> Json:
        return await self._answer(review, mutating=True)

    async def validate(self, review: Json) -> Json:
        return await self._answer(review, mutating=False)

    async def _answer(self, envelope: Json, *, mutating: bool) -> Json:
        request = envelope["request"]
        response = {"uid": request["uid"], "allowed": True}
        if not is_bookkeeping(request.get("object"), request.get("oldObject")):
            response |= await self._judge(request, mutating)
        return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}

    async def _judge(self, request: Json, mutating: bool) -> Json:
        kind, name, namespace = self._access.primary, request.get("name", ""), request.get("namespace", "")
        redactor = Redactor(name, namespace)
        review = Review(request, self._cache, self._access, redactor)
        LOG_SCOPE.set(({"webhook": kind.name, "namespace": namespace, "name": name}, redactor))
        try:
            if mutating:
                response = await self._default(request, review, redactor)
            else:
                response = await self._validate(request, review, redactor)
            if review.causes:
                response = _invalid(kind, name, review.causes)
        except Denied as denial:
            response = _refusal(denial.code, str(denial))
        except Exception as error:
            _PANICS.inc()
            log.exception("review failed")
            response = _refusal(500, redactor.scrub(f"{type(error).__name__}: {error}"))
        if review.warnings:
            response["warnings"] = review.warnings
        return response

    def _old(self, request: Json) -> Any:
        # An object stored under an earlier schema must remain correctable.
        return (old := request.get("oldObject")) and parse_leniently(self._form, old)

    async def _default(self, request: Json, review: Review, redactor: Redactor) -> Json:
        if not (raw := request.get("object")):
            return {}
        redactor.learn(raw)
        obj = parse_leniently(self._form, orjson.loads(orjson.dumps(raw)))
        before = to_json(obj)
        if not before.get("metadata", {}).get("namespace") and request.get("namespace"):
            raw = raw | {"metadata": raw.get("metadata", {}) | {"namespace": request["namespace"]}}
            return await self._default(request | {"object": raw}, review, redactor)
        try:
            await self._webhook.default(obj, self._old(request), review)
        except (TypeError, AttributeError, ValueError):
            if self._fits(raw):
                raise
            return {}  # it tripped over a fault that the schema check is about to report
        if (after := to_json(obj)) == before:
            return {}
        patch = make_patch(raw, fit(raw, before, after))
        return (
            {"patchType": "JSONPatch", "patch": base64.b64encode(orjson.dumps(patch)).decode()}
            if patch
            else {}
        )

    def _fits(self, raw: Json) -> bool:
        try:
            parse(self._form, raw)
        except ValidationError:
            return False
        return True

    async def _validate(self, request: Json, review: Review, redactor: Redactor) -> Json:
        if not (raw := request.get("object")):
            await self._webhook.validate_delete(self._old(request), review)
            return {}
        redactor.learn(raw)
        try:
            obj = parse(self._form, raw)
        except ValidationError as error:
            review.causes += field_errors(error).causes
            return {}
        await self._webhook.validate(obj, self._old(request), review)
        return {}


def make_patch(source: Json, target: Json) -> list[Json]:
    operations: list[Json] = jsonpatch.make_patch(source, target).patch
    return operations


def _refusal(code: int, message: str, **more: Any) -> Json:
    status = {"status": "Failure", "code": code, "reason": _REASONS.get(code, ""), "message": message, **more}
    return {"allowed": False, "status": status}


def _invalid(kind: Kind, name: str, causes: list[Cause]) -> Json:
    listed = ", ".join(map(str, causes))
    subject = f"{kind.name}.{kind.group}".rstrip(".")
    return _refusal(
        422,
        f'{subject} "{name}" is invalid: {listed if len(causes) == 1 else f"[{listed}]"}',
        details={
            "name": name,
            "group": kind.group,
            "kind": kind.name,
            "causes": [{"reason": c.reason, "message": c.message, "field": c.field} for c in causes],
        },
    )
