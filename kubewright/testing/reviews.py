"""Admission and conversion, with no cluster."""

import base64
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import jsonpatch
import orjson

from kubewright.admission.conversion import Conversion, Converter
from kubewright.admission.review import Reviewer
from kubewright.admission.webhook import Webhook, access_of
from kubewright.model.base import Json
from kubewright.model.errors import InputError
from kubewright.model.objects import KindLike, Object, key_of, kind_of, metadata_of, to_json
from kubewright.model.scalars import fixed_time
from kubewright.project.locate import find_root
from kubewright.project.registry import Project
from kubewright.testing.memory import MemoryApi, cache_over, objects_in, project_at, project_of


@dataclass(frozen=True)
class AdmissionResult:
    """What a webhook answered."""

    allowed: bool
    obj: Json
    """The object after defaulting; for a deletion, as it was."""
    code: int
    """200, or the refusal's: 422 for faults in fields, 403 for `Denied`, 500 for an exception."""
    message: str
    fields: list[str]
    """The path of each fault, in order."""
    warnings: list[str]


async def admit(
    webhook: type[Webhook[Any]],
    obj: Object | None,
    *,
    old: Object | None = None,
    given: Iterable[Object] = (),
    now: datetime | None = None,
    unserved: Collection[KindLike] = (),
    user: Json | None = None,
) -> AdmissionResult:
    """Default and then validate `obj`, as the manager would. The review can read `given`.

    Without `old` it is a creation, and with it an update. With None for `obj` it is the deletion of `old`.
    `user` is what `review.user` shows. `now` and `unserved` are as in `run_pass`.
    """
    project = project_of([webhook, *access_of(webhook).forms])
    access = access_of(webhook)  # anew, with the kinds as PROJECT has them
    with fixed_time(now):
        api = MemoryApi(access, unserved)
        for other in await with_defaults(objects_in(given), project):
            api.add(other)
        request = _request(api, obj, old)
        if user:
            request["userInfo"] = user
        for found in (kind_of(side) for side in (obj, old) if side is not None):
            if found != access.primary:
                raise TypeError(f"{webhook.__name__} does not review {found.name} {found.api_version}")
        defaults, validates = _what_is_served(webhook, project)
        instance = webhook()
        responses = []
        async with cache_over(api, project) as cache:
            reviewer = Reviewer(instance, cache)
            if defaults and obj is not None:
                responses.append(await _mutate(reviewer, request))
            if validates and all(response["allowed"] for response in responses):
                responses.append((await reviewer.validate({"request": request}))["response"])

    refusal: Json = next((response["status"] for response in responses if not response["allowed"]), {})
    return AdmissionResult(
        allowed=not refusal,
        obj=request["object"] or request["oldObject"],
        code=refusal.get("code", 200),
        message=refusal.get("message", ""),
        fields=[cause["field"] for cause in refusal.get("details", {}).get("causes", ())],
        warnings=[warning for response in responses for warning in response.get("warnings", ())],
    )


async def with_defaults(objects: list[Object], project: Project | None) -> list[Object]:
    """The objects as a controller would find them: each new one has passed its kind's defaulting webhook.

    An object is new unless it has a resourceVersion. Its review can read those before it.
    """
    defaulters = {hook.kind: hook.webhook for hook in project.hooks if hook.mutating} if project else {}
    done: list[Object] = []
    for obj in objects:
        webhook = defaulters.get(kind_of(obj))
        if webhook and "resourceVersion" not in metadata_of(obj):
            api = MemoryApi(access_of(webhook))
            for earlier in done:
                api.add(earlier)
            request = _request(api, obj, None)
            async with cache_over(api, project) as cache:
                await _mutate(Reviewer(webhook(), cache), request)
            obj = request["object"]
        done.append(obj)
    return done


async def _mutate(reviewer: Reviewer, request: Json) -> Json:
    """Returns the response, and applies its patch to the request's object."""
    response: Json = (await reviewer.mutate({"request": request}))["response"]
    if "patch" in response:
        patch = orjson.loads(base64.b64decode(response["patch"]))
        request["object"] = jsonpatch.apply_patch(request["object"], patch)
    return response


def _request(api: MemoryApi, obj: Object | None, old: Object | None) -> Json:
    new = None if obj is None else api.wire_form(obj)
    stored = None if old is None else api.wire_form(old)
    either = new or stored
    if either is None:
        raise TypeError("admit needs an object, or `old` for a deletion")
    if stored:
        api.add(stored)
    namespace, name = key_of(either)
    return {
        "uid": "in-memory",
        "namespace": namespace,
        "name": name,
        "object": new,
        "oldObject": stored,
        "userInfo": {"username": "test", "groups": []},
    }


def _what_is_served(webhook: type[Webhook[Any]], project: Project | None) -> tuple[bool, bool]:
    """Whether PROJECT turns on defaulting, and validation. A webhook that it does not name gets both."""
    hooks = [hook for hook in project.hooks if hook.webhook is webhook] if project else []
    if not hooks:
        return True, True
    return any(hook.mutating for hook in hooks), any(not hook.mutating for hook in hooks)


async def convert(obj: Object, version: str, *, using: Iterable[type[Conversion[Any, Any]]] = ()) -> Json:
    """`obj` in another version of its kind, such as "v2".

    As on a cluster, it is not validated first. A conversion that trips over an invalid one is a ValueError.
    The conversions are `using`, or else those of the project around the model or the working directory.
    """
    kind = kind_of(obj)
    body: Json = {"metadata": {}} | to_json(obj)
    wanted = version if "/" in version else f"{kind.group}/{version}"
    conversions = list(using) or _project_around(obj).conversions
    try:
        return Converter(cls() for cls in conversions).convert(body, wanted)
    except InputError as error:
        raise ValueError(str(error)) from None


def _project_around(obj: Object) -> Project:
    project = project_of([type(obj)])
    if project:
        return project
    root = find_root(Path.cwd())
    if root is None:
        raise LookupError(f"no PROJECT at or above {Path.cwd()}: pass the Conversion classes as using=[...]")
    return project_at(root)
