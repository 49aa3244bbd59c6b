"""This checkout's webhooks, run in the plan's own process."""

import base64
from typing import Any

import jsonpatch
import orjson

from kubewright.admission.review import Reviewer
from kubewright.admission.webhook import Webhook
from kubewright.cache.cache import Cache
from kubewright.client.errors import from_status
from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.objects import KindLike, key_of
from kubewright.model.resource import Resource
from kubewright.project.registry import Hook, Project


def hooks_to_run(project: Project) -> list[Hook]:
    """Only the API server can say which objects the others get, since they have selectors."""
    return [hook for hook in project.hooks if hook.takes_every_object and _is_modelled(hook.webhook.kind)]


def _is_modelled(form: KindLike) -> bool:
    return isinstance(form, type) and issubclass(form, Resource)


class OwnWebhooks:
    """Defaults and validates the project's own kinds.

    The cluster's webhooks may be absent or of another version, and do not see what the plan has changed.
    """

    def __init__(self, project: Project, cache: Cache, user: Json) -> None:
        self._user = user
        self._hooks = hooks_to_run(project)
        self._reviewers: dict[type[Webhook[Any]], Reviewer] = {}
        self._cache = cache

    async def default(self, kind: Kind, new: Json, old: Json | None) -> Json:
        for reviewer in self._reviewers_for(kind, mutating=True):
            response = _allowed(await reviewer.mutate(self._review(new, old)))
            if "patch" in response:
                new = jsonpatch.apply_patch(new, orjson.loads(base64.b64decode(response["patch"])))
        return new

    async def validate(self, kind: Kind, new: Json | None, old: Json | None) -> list[str]:
        """Gives the warnings, or raises an ApiError. Without `new` it is a deletion."""
        warnings = []
        for reviewer in self._reviewers_for(kind, mutating=False):
            warnings += _allowed(await reviewer.validate(self._review(new, old))).get("warnings", [])
        return warnings

    def _reviewers_for(self, kind: Kind, *, mutating: bool) -> list[Reviewer]:
        classes = [hook.webhook for hook in self._hooks if (hook.kind, hook.mutating) == (kind, mutating)]
        for cls in classes:
            if cls not in self._reviewers:
                self._reviewers[cls] = Reviewer(cls(), self._cache)
        return [self._reviewers[cls] for cls in classes]

    def _review(self, new: Json | None, old: Json | None) -> Json:
        namespace, name = key_of(new or old or {"metadata": {}})
        request = {
            "uid": "plan",
            "namespace": namespace,
            "name": name,
            "object": new,
            "oldObject": old,
            "userInfo": self._user,
            "dryRun": True,
        }
        return {"request": orjson.loads(orjson.dumps(request))}


def _allowed(review: Json) -> Json:
    response: Json = review["response"]
    if not response["allowed"]:
        raise from_status(response["status"])
    return response
