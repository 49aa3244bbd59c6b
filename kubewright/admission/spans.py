"""The spans of admission and conversion reviews."""

from aiohttp import web

from kubewright.guard import text_of
from kubewright.model.base import Json
from kubewright.tracing import hooks
from kubewright.tracing.hooks import NO_SPAN, Span


def review_span(request: web.BaseRequest) -> Span:
    """Put this around the answer to a request. Its handler adds what only the body tells."""
    if hooks.tracer is None:
        return NO_SPAN
    attributes = {
        "http.request.method": request.method,
        "http.route": request.path,
        "url.path": request.path,
        "url.scheme": request.scheme,
    }
    return hooks.tracer.review_span(f"{request.method} {request.path}", attributes, request.headers)


def span_in_hand() -> Span:
    """That of the review which is being answered."""
    return hooks.tracer.root_span() if hooks.tracer else NO_SPAN


def show_admission(kind: str, request: Json, response: Json, *, mutating: bool) -> None:
    """A refusal is no error. Its message is left out, since it may quote any field of the object."""
    span = span_in_hand()
    if span is NO_SPAN:
        return
    span.rename(f"review {'mutate' if mutating else 'validate'} {kind}")
    attributes = {
        "kubewright.kind": kind,
        "kubewright.name": text_of(request.get("name", "")),
        "kubewright.review.operation": text_of(request.get("operation", "")),
        "kubewright.review.uid": text_of(request["uid"]),
        "kubewright.review.allowed": response["allowed"],
    }
    if request.get("namespace"):
        attributes["k8s.namespace.name"] = text_of(request["namespace"])
    if "status" in response:
        attributes["kubewright.review.code"] = response["status"]["code"]
    span.set(attributes)


def show_conversion(request: Json) -> None:
    span = span_in_hand()
    if span is NO_SPAN:
        return
    objects = request["objects"]
    kind = text_of(objects[0]["kind"]) if objects else ""
    span.rename(f"review convert {kind}".strip())
    span.set(
        {
            "kubewright.kind": kind,
            "kubewright.review.uid": text_of(request["uid"]),
            "kubewright.review.objects": len(objects),
            "kubewright.review.desired_version": text_of(request["desiredAPIVersion"]),
        }
    )


def show_failure(error: BaseException, message: str) -> None:
    span = span_in_hand()
    span.fail(type(error).__name__, message)
    span.add_exception(error)
