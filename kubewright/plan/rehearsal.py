"""Asks the server, by a dry run, what a write would come to."""

import re
import secrets
import uuid
from collections.abc import Awaitable, Callable, Collection

import orjson

from kubewright.client.client import path_of
from kubewright.client.errors import ApiError
from kubewright.controller.diff import SET_BY_THE_SERVER, content_of, field_changes
from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.merge import merge_patch, merge_patch_between
from kubewright.model.objects import key_of
from kubewright.model.scalars import format_time, now
from kubewright.plan.client import DryRunClient
from kubewright.plan.ledger import Ledger, Touched

NAMESPACE = Kind("v1", "Namespace")


class Rehearsal:
    """Gets each write the server's defaults, validation and admission.

    The server knows nothing of the plan's earlier writes. Where it refuses one for that reason alone, the
    write counts as made, and the plan notes that it is unchecked.
    """

    def __init__(self, client: DryRunClient, ledger: Ledger, own_webhooks: Collection[str]) -> None:
        """`own_webhooks` are the names by which the server calls the project's webhooks."""
        self._client = client
        self._ledger = ledger
        self._own_webhooks = own_webhooks

    async def write(
        self, target: Touched, wanted: Json, request: Callable[[], Awaitable[Json]] | None, strict: bool
    ) -> Json:
        """The object as the server would store it. `wanted` is what the write was worked out to give.

        `request` sends the write itself, which says something only while the plan has not touched the
        object. With `strict`, a field that the kind lacks is refused.
        """
        if target.planned is None:
            self._check_namespace_stays(target)
        try:
            if request and not self._is_namespace_new(target):
                return await request()
            if target.planned is None:
                return await self._create(target, wanted, strict)
            return await self._update(target, wanted, strict)
        except ApiError as error:
            self.excuse(target, error)
        return wanted if target.planned else _as_made(wanted)

    def excuse(self, target: Touched, error: ApiError) -> None:
        """Raise the refusal again, unless the real write would not meet it."""
        webhook = re.search(r'(failed calling|admission) webhook "([^"]+)"', str(error))
        if webhook and webhook[2] in self._own_webhooks:
            if webhook[1] == "failed calling":
                self._ledger.note(f"The webhook {webhook[2]} does not answer; this checkout's was used.")
                return
            if not target.was_asked_for or any(each is not target for each in self._ledger):
                self._ledger.note(
                    f"The server has not checked {target.ref}: the deployed webhook, which cannot see "
                    "the rest of the plan, refuses it. This checkout's admits it."
                )
                return
        for resource, name in re.findall(r'([A-Za-z]+)[\w.]* "([^"]+)" not found', str(error)):
            for each in self._ledger:
                names = (each.kind.name.lower(), each.kind.plural)
                if each.is_new and each.key[1] == name and resource.lower() in names:
                    self._ledger.note(f"The server has not checked {target.ref}: it needs {each.ref}.")
                    return
        raise error

    async def _update(self, target: Touched, wanted: Json, strict: bool) -> Json:
        stored, planned = target.stored, target.planned
        assert planned is not None
        is_leaving = "deletionTimestamp" in planned["metadata"]
        changes = field_changes(planned, wanted)
        if is_leaving or not changes:
            return wanted
        if stored is None or target.is_new:
            await self._check_as_new(target, wanted, [change.path for change in changes])
            return wanted
        patch = merge_patch_between(_as_sent(stored), _as_sent(wanted))
        reply = await self._client.patch(target.kind, target.key, patch, _options(strict))
        if wanted["metadata"].get("managedFields") == stored["metadata"].get("managedFields"):
            wanted = merge_patch(wanted, {"metadata": {"managedFields": None}})  # the reply knows better
        return _with_state_of(wanted, reply)

    async def _check_as_new(self, target: Touched, wanted: Json, changed: list[str]) -> None:
        """Only a refusal of the changed fields counts: the others may hold what the server has chosen."""
        try:
            await self._create(target, wanted, strict=False)
        except ApiError as error:
            causes = (error.status.get("details") or {}).get("causes") or ()
            refused = [cause["field"] for cause in causes if cause.get("field")]
            if any(path.startswith(field) or field.startswith(path) for field in refused for path in changed):
                raise

    def _check_namespace_stays(self, target: Touched) -> None:
        namespace = self._ledger.find(NAMESPACE, ("", target.key[0]))
        if namespace and (namespace.planned is None or namespace.is_leaving):
            status = {"details": {"causes": [{"reason": "NamespaceTerminating"}]}}
            raise ApiError(403, f"{target.ref} cannot be made, since its namespace is deleted", status)

    async def _create(self, target: Touched, wanted: Json, strict: bool) -> Json:
        kind, body = target.kind, _as_sent(wanted)
        if not (target.stored or self._is_namespace_new(target)):
            return _with_state_of(wanted, await self._post(kind, body, strict))
        # Its name is still taken, or its namespace still missing. So it is tried under others.
        namespace, name = target.key
        alias = f"plan-{secrets.token_hex(8)}" if target.stored else name
        place = {"namespace": "default"} if self._is_namespace_new(target) else {}
        try:
            reply = await self._post(
                kind, body | {"metadata": body["metadata"] | place | {"name": alias}}, strict
            )
        except ApiError as error:
            if error.code in (400, 422) and not target.stored and "admission webhook" not in str(error):
                raise
            return _as_made(wanted)
        reply = orjson.loads(orjson.dumps(reply).replace(alias.encode(), name.encode()))
        if namespace:
            reply["metadata"]["namespace"] = namespace
        return _with_state_of(wanted, reply)

    async def _post(self, kind: Kind, body: Json, strict: bool) -> Json:
        path = path_of(kind, key_of(body)[0]) + _options(strict)
        return await self._client.request("POST", path, body)

    def _is_namespace_new(self, target: Touched) -> bool:
        namespace = self._ledger.find(NAMESPACE, ("", target.key[0]))
        return bool(namespace and namespace.is_new)


def _options(strict: bool) -> str:
    """A strict write is a person's, so what it sets must not count as the manager's."""
    return "?fieldValidation=Strict&fieldManager=kubectl" if strict else ""


def _as_sent(obj: Json) -> Json:
    metadata = {key: value for key, value in obj["metadata"].items() if key not in SET_BY_THE_SERVER}
    return content_of(obj) | {"metadata": metadata}


def _with_state_of(wanted: Json, reply: Json) -> Json:
    """The reply, with the status and the field owners that the plan has and the server has not."""
    if "status" in wanted:
        reply["status"] = wanted["status"]
    if "managedFields" in wanted["metadata"]:
        reply["metadata"]["managedFields"] = wanted["metadata"]["managedFields"]
    return reply


def _as_made(wanted: Json) -> Json:
    made = {"uid": str(uuid.uuid4()), "generation": 1, "creationTimestamp": format_time(now())}
    return wanted | {"metadata": wanted["metadata"] | made}
