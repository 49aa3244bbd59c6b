"""The tree of an object's children, with the health of each as the caller can see it."""

import asyncio
import time
from contextlib import suppress

from kubewright.cache.entry import MANAGED_LABEL
from kubewright.cli.why.health import Health
from kubewright.cli.why.managers import Managers, Refused, Replies
from kubewright.cli.why.objects import Objects, marks_on, reference_to, uid_of, warnings_about
from kubewright.cli.why.verdict import verdict_on
from kubewright.client.api import POD
from kubewright.client.errors import ApiError
from kubewright.controller.marks import controller_of, references_of
from kubewright.model.base import Json
from kubewright.model.kinds import BUILT_IN_GROUPS, Kind
from kubewright.model.objects import key_of, kind_of

_WITH_PODS = ("deployments.apps", "statefulsets.apps", "replicasets.apps", "daemonsets.apps", "jobs.batch")
_MADE_BY_WORKLOADS = ("Pod", "ReplicaSet", "ControllerRevision")
_NEVER_CHILDREN = ("events", "events.events.k8s.io", "componentstatuses")
_SEARCH_SECONDS = 10
_OPERATORS = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}


class Tree:
    """A manager names an object's children. Without one, every kind is searched for them."""

    def __init__(self, objects: Objects, managers: Managers) -> None:
        self._objects, self._managers = objects, managers
        self._searches: dict[str, list[Json]] = {}
        self._searching = asyncio.Lock()
        self._searched_at = 0.0
        self._searched_for: object = None

    def begin(self, obj: Json) -> None:
        """Start on one report. A search is costly, so it is used again while the object does not change."""
        version = obj["metadata"].get("resourceVersion")
        if version != self._searched_for or time.monotonic() > self._searched_at + _SEARCH_SECONDS:
            self._searches.clear()
            self._searched_at, self._searched_for = time.monotonic(), version

    async def under(self, obj: Json, replies: Replies, above: frozenset[str] = frozenset()) -> list[Json]:
        """`replies` are about `obj`. `above` holds the uids on the way down to it."""
        controllers = [each for answer in replies.answers for each in answer["controllers"]]
        references = [child for each in controllers for child in each["children"]]
        # Any kind can have a controller, but a search below each built-in child would seldom find anything.
        may_have_children = (
            not _is_built_in(obj) or obj["kind"] == "CronJob" or not (above or replies.answers)
        )
        if replies.silent_controllers or (may_have_children and not controllers):
            references += await self._search(obj)
        unique = {
            (each["kind"], each["namespace"], each["name"], kind_of(each).group): each for each in references
        }
        above |= {uid_of(obj)}
        nodes = await asyncio.gather(*(self._fetch(unique[key], above) for key in sorted(unique)))
        pods = await asyncio.gather(*(self._node(pod, above) for pod in await self._pods(obj)))
        return [*filter(None, nodes), *pods]

    async def _fetch(self, reference: Json, above: frozenset[str]) -> Json | None:
        try:
            obj = await self._objects.get(
                self._objects.kind(reference), (reference["namespace"], reference["name"])
            )
        except ApiError as error:
            problem = "you may not read it" if error.code == 403 else str(error)
            return reference | {"health": Health("unknown", problem)._asdict(), "children": []}
        return await self._node(obj, above) if obj else None

    async def _node(self, obj: Json, above: frozenset[str]) -> Json:
        children, replies = [], Replies()
        is_foreign = not _is_built_in(obj)
        if uid_of(obj) not in above:
            if is_foreign:
                with suppress(Refused):
                    replies = await self._managers.ask(obj)
            children = await self.under(obj, replies, above)
        health, _ = verdict_on(obj, replies)
        health = with_children(health, children)
        is_explained = is_foreign or any(child["health"]["state"] != "ok" for child in children)
        if health.state == "waiting" and not is_explained:
            warnings = await warnings_about(self._objects, obj)
            if warnings and warnings[0]["message"] not in health.summary:
                health = health._replace(summary=f"{health.summary}; {warnings[0]['message']}")
        return reference_to(obj) | {"health": health._asdict(), "children": children}

    async def _pods(self, obj: Json) -> list[Json]:
        if self._objects.kind(obj).resource not in _WITH_PODS:
            return []
        pods = await self._objects.list(
            POD, key_of(obj)[0], _selector_text(obj["spec"].get("selector") or {})
        )
        return [pod for pod in pods if _is_run_by(pod, obj)]

    async def _search(self, obj: Json) -> list[Json]:
        namespace, uid = key_of(obj)[0], uid_of(obj)
        places = {namespace, ""}
        async with self._searching:
            for place in places - self._searches.keys():
                self._searches[place] = await self._everything_in(place)
        found = [each for place in places for each in self._searches[place]]
        if self._objects.kind(obj).resource in _WITH_PODS:
            found = [each for each in found if each["kind"] not in _MADE_BY_WORKLOADS]
        return [reference_to(each) for each in found if uid and uid in _owner_uids(each)]

    async def _everything_in(self, namespace: str) -> list[Json]:
        """The metadata of all that is in a namespace. With none, of all children of kubewright projects."""
        kinds = [kind for kind in self._objects.kinds if kind.resource not in _NEVER_CHILDREN]
        if namespace:
            kinds = [kind for kind in kinds if kind.namespaced]
        labels = "" if namespace else MANAGED_LABEL

        async def of(kind: Kind) -> list[Json]:
            found = await self._objects.list(kind, namespace, labels, metadata_only=True)
            return [each for each in found if _owner_uids(each)]

        return [each for found in await asyncio.gather(*map(of, kinds)) for each in found]


def with_children(health: Health, children: list[Json]) -> Health:
    """A rollout whose pod cannot start will not get there by waiting."""
    has_failed_pod = any(each["kind"] == "Pod" and each["health"]["state"] == "failed" for each in children)
    return health._replace(state="failed") if health.state == "waiting" and has_failed_pod else health


def _is_built_in(obj: Json) -> bool:
    return BUILT_IN_GROUPS.get(obj["kind"]) == kind_of(obj).group


def _owner_uids(obj: Json) -> set[str]:
    return {each["uid"] for each in references_of(obj)} | {owner.uid for owner in marks_on(obj)}


def _is_run_by(pod: Json, workload: Json) -> bool:
    reference = controller_of(pod) or {}
    if workload["kind"] == "Deployment":  # through a ReplicaSet that is named after it
        template = pod["metadata"].get("labels", {}).get("pod-template-hash")
        return reference.get("name") == f"{key_of(workload)[1]}-{template}"
    return reference.get("uid") == uid_of(workload)


def _selector_text(selector: Json) -> str:
    terms = [f"{key}={value}" for key, value in selector.get("matchLabels", {}).items()]
    for each in selector.get("matchExpressions", ()):
        terms.append(_OPERATORS[each["operator"]].format(each["key"], ",".join(each.get("values") or ())))
    return ",".join(terms)
