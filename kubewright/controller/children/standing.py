"""Objects that belong to a controller, and to none of the objects that it reconciles."""

import asyncio
from collections.abc import Callable, Sequence

import structlog

from kubewright.cache.access import Access
from kubewright.cache.cache import Cache
from kubewright.client.errors import ApiError
from kubewright.controller.children import takeover
from kubewright.controller.children.decide import Action, Claim, Way, decide
from kubewright.controller.executor import Executor
from kubewright.controller.marks import Owner
from kubewright.controller.record import PassRecord
from kubewright.controller.writes import Apply
from kubewright.guard import describe_error, guarded
from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.merge import merge_patch
from kubewright.model.objects import Object, describe, key_of, kind_of, to_json
from kubewright.text.redaction import Redactor

log = structlog.get_logger()
_NAMESPACE = Kind("v1", "Namespace")
CHECK_SECONDS = 300


class StandingObjects:
    """Keeps what `Controller.standing_objects` returns. They get no marks, so no watch covers them."""

    def __init__(
        self, cache: Cache, controller: str, access: Access, build: Callable[[], Sequence[Object]]
    ) -> None:
        self._cache = cache
        self._access = access
        self._build = build
        self._claim = Claim(Way.STANDING, Owner(controller, "", "", ""))
        self._objects: list[tuple[Kind, Json]] | None = None
        self._failed_checks = 0
        self.errors: list[str] = []
        """Those of the last check."""

    async def check(self) -> None:
        """Make or repair each object."""
        executor = Executor(self._cache, PassRecord(("", ""), "standing objects", Redactor()))
        self.errors = []
        try:
            if self._objects is None:
                with guarded():
                    self._objects = [self._wire_form(obj) for obj in self._build()]
            in_place = [await self._ensure(executor, kind, body) for kind, body in self._objects]
        except Exception as error:
            self.errors.append(describe_error(error))
            log.exception("standing objects failed", controller=self._claim.owner.controller)
            in_place = [False]
        if all(in_place):
            self._failed_checks = 0
        else:
            self._failed_checks += 1

    async def keep_checking(self) -> None:
        while self._objects != []:
            delay = CHECK_SECONDS
            if self._failed_checks:
                delay = min(2**self._failed_checks, CHECK_SECONDS)
            await asyncio.sleep(delay)
            await self.check()

    def _wire_form(self, obj: Object) -> tuple[Kind, Json]:
        kind = self._access.for_owning(kind_of(obj))
        return kind, to_json(obj) | {"apiVersion": kind.api_version, "kind": kind.name}

    async def _ensure(self, executor: Executor, kind: Kind, body: Json) -> bool:
        api, key = self._cache.client, key_of(body)
        namespace = key[0]
        try:
            live = await api.get(kind, key)
            action = decide(self._claim, live).action
            if action is Action.CREATE and namespace and not await api.get(_NAMESPACE, ("", namespace)):
                log.info("waiting for its namespace", object=describe(kind, key))
                return False
            write = Apply(kind, key, body, guard={})
            if action is Action.CREATE:
                await executor.send(write)
            elif live and merge_patch(live, body) != live:
                await takeover.apply_over_leftovers(executor, write, live, damper=None)
        except ApiError as error:
            log.warning("standing object not written", object=describe(kind, key), error=str(error))
            self.errors.append(f"{describe(kind, key)}: {error}")
            return False
        return True
