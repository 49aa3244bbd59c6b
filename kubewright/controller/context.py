"""What a reconcile can do."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, overload

import structlog

from kubewright.cache.access import Access
from kubewright.cache.reader import Reader
from kubewright.cache.store import Subscriber
from kubewright.client.errors import NotFound
from kubewright.controller import joint
from kubewright.controller.children import Child, Children
from kubewright.controller.marks import Keep, is_unclaimed
from kubewright.controller.outcome import Failure, Outcome, OwnershipConflict, Superseded, Terminal, Waiting
from kubewright.controller.subject import Subject
from kubewright.controller.writer import Writer
from kubewright.model.base import Json
from kubewright.model.errors import FieldErrors
from kubewright.model.kinds import Kind
from kubewright.model.merge import merge_patch
from kubewright.model.objects import KindLike, ModelT, Object, describe, key_of, kind_of, metadata_of, to_json
from kubewright.model.redaction import Redactor

ObjectT = TypeVar("ObjectT", bound=Object)
_PART: ContextVar[str] = ContextVar("part", default="")


def _form_of(obj: Object) -> KindLike:
    return kind_of(obj) if isinstance(obj, dict) else type(obj)


@asynccontextmanager
async def time_limit(seconds: float | None, what: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds) as limit:
            yield
    except TimeoutError:
        if not limit.expired():
            raise
        raise Failure(f"{what} did not finish in {seconds:g} s", reason="TimedOut") from None


class Context(Reader):
    """One pass over one object. It must not be used after the pass has ended."""

    log: structlog.typing.FilteringBoundLogger = structlog.get_logger()
    """Its lines carry the controller, the object, the reconcile's id and its trigger."""

    def __init__(
        self,
        writer: Writer,
        access: Access,
        redactor: Redactor,
        subscriber: Subscriber,
        subject: Subject,
        children: Children,
        emit: Callable[[str, str, bool], None],
    ) -> None:
        super().__init__(writer.cache, access, subject.key[0], redactor, subscriber)
        self._writer = writer
        self._subject = subject
        self._children = children
        self._emit = emit
        self._steps: dict[str, Outcome] = {}
        self._parts: dict[str, Outcome] = {}
        self._requeue_after: float | None = None

    @overload
    async def require(self, kind: type[ModelT], name: str, *, namespace: str | None = ...) -> ModelT: ...
    @overload
    async def require(self, kind: Kind, name: str, *, namespace: str | None = ...) -> Json: ...
    async def require(self, kind: KindLike, name: str, *, namespace: str | None = None) -> Any:
        """Like `get`, but if there is no such object the pass waits until there is."""
        if (found := await self.get(kind, name, namespace=namespace)) is None:
            declared = self._access.for_reading(kind)
            raise Waiting(f"{describe(declared, (self._place(declared, namespace), name))} does not exist")
        return found

    async def apply(
        self,
        obj: ObjectT,
        *,
        keep: Keep | None = None,
        once: bool = False,
        adopt: bool = False,
        recreate: bool = False,
    ) -> ObjectT:
        """Declare a child, and return it as the server has it. Nothing is sent if it is already so.

        The namespace defaults to the owner's. A `resourceVersion` in `obj` makes the write conditional.

        - `once`: make it if it is absent, and never change its content. One that somebody else made is
          used as it is.
        - `adopt`: take over an existing object that has no controller.
        - `recreate`: delete it and make it anew when an immutable field must change.
        """
        child = self._child(obj, keep)
        child.once, child.adopt, child.recreate = once, adopt, recreate
        namespace, name = key_of(child.body)
        if not name:
            raise TypeError(f"a {child.kind.name} needs a name to be applied; for generateName, use create()")
        cache = self._cache
        informer = cache.informer(child.kind, namespace, cache.children_view(child.kind))
        if not informer.synced or informer.error:
            await self._open(informer, namespace, name, True)
        try:
            # Somebody else's object is not among our children: it is watched as one that we read.
            foreign = once and not adopt and not informer.store.get((namespace, name))
            existing = await self.get(child.kind, name, namespace=namespace) if foreign else None
            live = existing if existing and is_unclaimed(existing) else await self._children.apply(child)
        except (OwnershipConflict, Waiting):
            if not await self.get(child.kind, name, namespace=namespace):
                self.requeue_after(1)  # it went before we began to watch it
            raise
        return self._as_given(obj, live)

    async def create(self, obj: ObjectT) -> ObjectT:
        """Make a child that is not declared, as with `generateName`. It is never pruned."""
        return self._as_given(obj, await self._children.create(self._child(obj, Keep.WITH_OWNER)))

    async def delete(self, obj: Object, *, if_unchanged: bool = False) -> None:
        """Delete an object that was read, and never a successor of the same name.

        With `if_unchanged`, the pass starts over if the object has changed since it was read.
        """
        kind, metadata = self._access.for_owning(_form_of(obj)), _stored_metadata(obj)
        if "deletionTimestamp" not in metadata:
            guard = {field: metadata[field] for field in ("uid", "resourceVersion")[: 1 + if_unchanged]}
            await self._writer.delete(kind, key_of({"metadata": metadata}), guard)

    async def disown(self, obj: Object) -> None:
        """Stop being the owner, or one of the users, of a child that was read. The object stays."""
        await self._children.disown(
            self._access.for_owning(_form_of(obj)), {"metadata": _stored_metadata(obj)}
        )

    async def co_own(self, obj: ObjectT, *, once: bool = False) -> ObjectT:
        """Make an object of this namespace, or join its owners, with a reference that is not a controller's.

        It gets no marks and is never pruned: the garbage collector takes it with its last owner. The first
        owner in its list keeps its content as given; with `once`, nobody does.
        """
        child = self._child(obj, None)
        namespace, name = key_of(child.body)
        if self._subject.key[0] not in ("", namespace):
            raise TypeError(f"{describe(child.kind, (namespace, name))} cannot have an owner from elsewhere")
        live = await self.get(child.kind, name, namespace=namespace)
        return self._as_given(
            obj, await joint.join(self._writer, self._subject, child.kind, child.body, live, once)
        )

    async def leave(self, obj: Object) -> None:
        """Stop co-owning an object that was read. If it has no other owner, it is deleted."""
        kind = self._access.for_owning(_form_of(obj))
        await joint.leave(self._writer, self._subject, kind, {"metadata": _stored_metadata(obj)})

    async def patch(self, obj: ObjectT, patch: Json, *, if_unchanged: bool = False) -> ObjectT:
        """Merge-patch an object that was read; None removes a field. Nothing is sent if it is already so.

        With `if_unchanged`, the pass starts over if the object has changed since it was read.
        """
        kind, subject = self._access.for_editing(_form_of(obj)), self._subject
        own = _stored_metadata(obj)["uid"] == subject.uid
        current = subject.raw if own else to_json(obj)
        if merge_patch(current, patch) == current:
            return obj
        self._redactor.learn(current | patch)
        live = await self._writer.patch(kind, current["metadata"], patch, if_unchanged=if_unchanged or own)
        if own:
            subject.raw = to_json(live)
        return self._as_given(obj, live)

    async def add_finalizer(self, obj: ObjectT, name: str) -> ObjectT:
        """Keep another object from going while this one uses it."""
        present = self._finalizers_of(obj)
        if name in present:
            return obj
        return await self.patch(obj, {"metadata": {"finalizers": [*present, name]}}, if_unchanged=True)

    async def remove_finalizer(self, obj: Object, name: str) -> None:
        present = self._finalizers_of(obj)
        if name in present:
            rest = [other for other in present if other != name]
            try:
                await self.patch(obj, {"metadata": {"finalizers": rest}}, if_unchanged=True)
            except NotFound:
                return

    def _finalizers_of(self, obj: Object) -> list[str]:
        """The object in hand was parsed before this pass stored its own finalizer."""
        metadata = metadata_of(obj)
        latest = self._subject.raw["metadata"] if metadata.get("uid") == self._subject.uid else metadata
        return list(latest.get("finalizers", ()))

    async def checkpoint(self) -> None:
        """Store the status now: before an effect outside the cluster that a crash must not lose track of."""
        await self._subject.save_status()

    def requeue_after(self, seconds: float) -> None:
        """Run again after at most this long."""
        self._requeue_after = min(seconds, self._requeue_after or seconds)

    def event(self, reason: str, message: str, *, warning: bool = False) -> None:
        """Record an Event on the object. Repeats are counted, and floods dropped."""
        self._emit(reason, self._redactor.scrub(message), warning)

    @contextmanager
    def step(self, condition: str, done: str = "") -> Iterator[None]:
        """A block whose result is a condition: True with the message `done`, or False with the cause."""
        try:
            yield
        except Exception as error:
            self._steps[condition] = Outcome.of(error, self._redactor)
            raise
        self._steps.setdefault(condition, Outcome(message=done))

    @contextmanager
    def validating(self, reason: str = "InvalidSpec") -> Iterator[FieldErrors]:
        """A block that records faults as a webhook does. If it finds any, the pass ends with them all."""
        yield (errors := FieldErrors())
        if errors.causes:
            raise Terminal(str(errors), reason=reason)

    @asynccontextmanager
    async def part(self, name: str, *, timeout: float | None = None) -> AsyncIterator[None]:
        """A block that waits, fails and is pruned on its own, while the pass goes on after it.

        To switch a part off, enter it and apply nothing. Parts may run in concurrent tasks.
        """
        if not re.fullmatch(r"[\w.:-]+", name):
            raise ValueError(f"part name {name!r} may hold only letters, digits and _.:-")
        token = _PART.set(name)
        try:
            async with time_limit(timeout, name):
                yield
        except Superseded:
            raise
        except Exception as error:
            self._parts[name] = Outcome.of(error, self._redactor)
        else:
            self._parts.setdefault(name, Outcome())
        finally:
            _PART.reset(token)

    def after(self, *parts: str) -> None:
        """Wait unless these parts have run to their end in this pass."""
        if pending := [name for name in parts if not (name in self._parts and self._parts[name].done)]:
            raise Waiting(f"waiting for {', '.join(pending)}")

    def _child(self, obj: Object, keep: Keep | None) -> Child:
        kind, body = self._access.for_owning(_form_of(obj)), to_json(obj)
        body["apiVersion"], body["kind"] = kind.api_version, kind.name
        metadata = body.setdefault("metadata", {})
        if namespace := self._place(kind, metadata.pop("namespace", None)):
            metadata["namespace"] = namespace
        elif kind.namespaced:
            raise TypeError(f"a {kind.name} of a cluster-scoped owner needs metadata.namespace")
        self._redactor.learn(body)
        for text in body.get("stringData", {}).values():
            self._redactor.hide(text)
        default = Keep.WITH_OWNER if kind.name == "PersistentVolumeClaim" else Keep.WHILE_APPLIED
        return Child(kind, body, keep or default, _PART.get())

    def _as_given(self, obj: ObjectT, live: Json) -> ObjectT:
        result: ObjectT = self._parse(_form_of(obj), live)
        return result


def _stored_metadata(obj: Object) -> Json:
    metadata = metadata_of(obj)
    if "uid" not in metadata:
        raise TypeError(f"this {kind_of(obj).name} has no uid: pass one that was read from the cluster")
    return metadata
