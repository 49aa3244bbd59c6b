"""What a reconcile can do."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, overload

import structlog

from kubewright.cache.access import Access
from kubewright.cache.informer import NotServed
from kubewright.cache.origin import origin_of
from kubewright.cache.store import Sink
from kubewright.client.api import POD
from kubewright.client.errors import NotFound, is_absent
from kubewright.controller.blocks import PART, Blocks
from kubewright.controller.calls import DirectCalls
from kubewright.controller.children import co_owned, prune
from kubewright.controller.children.apply import Children
from kubewright.controller.children.child import Child
from kubewright.controller.children.decide import Action, decide
from kubewright.controller.edits import Cascade, Edits
from kubewright.controller.executor import Executor
from kubewright.controller.marks import Keep, controller_uid
from kubewright.controller.outcome import OwnershipConflict, Terminal, Waiting
from kubewright.controller.primary import Primary, without_notes
from kubewright.controller.status import Status
from kubewright.guard import Seconds, seconds_of, text_of
from kubewright.model.base import Json
from kubewright.model.errors import FieldErrors
from kubewright.model.kinds import Kind
from kubewright.model.objects import KindLike, ModelT, Object, describe, key_of, kind_of, metadata_of, to_json

ObjectT = TypeVar("ObjectT", bound=Object)


def _form_of(obj: Object) -> KindLike:
    return kind_of(obj) if isinstance(obj, dict) else type(obj)


class Context(DirectCalls, Blocks):
    """What an author's code does to the cluster in one pass. It must not be used after the pass has ended.

    It keeps nothing itself: reads, steps, parts, Events and writes all go into the pass's record.
    """

    log: structlog.typing.FilteringBoundLogger = structlog.get_logger()
    """Its lines carry the controller, the object, the reconcile's id and its trigger."""

    def __init__(
        self,
        executor: Executor,
        access: Access,
        sink: Sink,
        primary: Primary,
        status: Status,
        children: Children,
        send_event: Callable[[str, str, bool], None],
    ) -> None:
        record = executor.record
        subscriber = (sink, record.key)
        super().__init__(executor.cache, access, primary.key[0], record.redactor, subscriber, record.reads)
        self._record = record
        self._executor = executor
        self._primary = primary
        self._status = status
        self._children = children
        self._edits = Edits(executor, primary, children.damper)
        self._send_event = send_event

    @property
    def orphaning(self) -> bool:
        """In `finalize`: whether the deletion has `--cascade=orphan`, so that the children must stay."""
        return self._primary.orphaning

    @overload
    async def require(self, kind: type[ModelT], name: str, *, namespace: str | None = ...) -> ModelT: ...
    @overload
    async def require(self, kind: Kind, name: str, *, namespace: str | None = ...) -> Json: ...
    async def require(self, kind: KindLike, name: str, *, namespace: str | None = None) -> Any:
        """Like `get`, but if there is no such object the pass waits until there is."""
        found = await self.get(kind, name, namespace=namespace)
        if found is None:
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
        exact: bool = False,
    ) -> ObjectT:
        """Declare a child, and return it as the server has it. Nothing is sent if it is already so.

        The namespace defaults to the owner's. A `resourceVersion` in `obj` makes the write conditional.

        - `once`: make it if it is absent, and never change its content. One that somebody else made is
          used as it is.
        - `adopt`: take over an existing object that has no controller.
        - `recreate`: delete it and make it anew when an immutable field must change.
        - `exact`: remove from a Secret or a ConfigMap each key that `obj` lacks, whoever put it there.
        """
        child = self._child(obj, keep)
        child.once, child.adopt, child.recreate = once, adopt, recreate
        child.exact = exact
        if exact and (once or child.kind.resource not in ("secrets", "configmaps")):
            raise TypeError(f"{child}: exact=True is for a Secret or a ConfigMap, and excludes once=True")
        namespace, name = child.key
        if not name:
            raise TypeError(f"a {child.kind.name} needs a name to be applied; for generateName, use create()")
        self._children.restoring.expect(child)
        informer = self._cache.informer(child.kind, namespace, self._cache.children_view(child.kind))
        await informer.attempted.wait()
        if informer.problem:
            await self._open(informer, namespace, name, True)  # so that we are woken when the kind is back
        try:
            live = None
            if once and not adopt and not informer.store.get(child.key):
                live = await self._somebody_elses(child)
            if live is None:
                live = await self._children.apply(child)
        except (OwnershipConflict, Waiting) as error:
            # This read wakes us when the object in the way changes.
            exists = await self.get(child.kind, name, namespace=namespace) is not None
            is_awaited = error.reason == "Restoring"
            if exists == is_awaited:
                self.requeue_after(1)  # it came, or went, before we began to watch it
            raise
        except NotServed:
            self.requeue_after(1)  # it went away just now, so that we have not subscribed
            raise
        return self._as_child(obj, child, live)

    async def _somebody_elses(self, child: Child) -> Json | None:
        """The object to use as it is, if any. It is no child, so it is watched as one that we read."""
        namespace, name = child.key
        existing = await self.get(child.kind, name, namespace=namespace)
        if (
            existing
            and decide(self._children.claim(child), existing, origin_of(existing)).action is Action.USE
        ):
            return existing
        return None

    async def create(self, obj: ObjectT) -> ObjectT:
        """Make a child that is not declared, as with `generateName`. It is never pruned."""
        child = self._child(obj, Keep.WITH_OWNER)
        namespace, name = child.key
        if name:
            self._children.restoring.expect(child)
            if self._children.restoring.concerns(child):
                await self.get(child.kind, name, namespace=namespace)  # to be woken when it is restored
        return self._as_child(obj, child, await self._children.create(child))

    async def delete(
        self,
        obj: Object,
        *,
        if_unchanged: bool = False,
        grace_period: Seconds | None = None,
        cascade: Cascade = "background",
    ) -> None:
        """Delete an object that was read, and never a successor of the same name.

        With `if_unchanged`, the pass starts over if the object has changed since it was read. The other
        two are kubectl's `--grace-period` and `--cascade`.
        """
        self._check_in_use()
        kind = self._access.for_deleting(_form_of(obj))
        await self._edits.delete(
            kind, _stored(obj), if_unchanged=if_unchanged, grace_period=grace_period, cascade=cascade
        )

    async def evict(
        self, pod: Object, *, if_unchanged: bool = False, grace_period: Seconds | None = None
    ) -> None:
        """Like `delete` for a pod that was read, but the pass waits while a disruption budget forbids it."""
        self._check_in_use()
        if isinstance(pod, str) or kind_of(pod) != POD:
            raise TypeError("evict takes a Pod that was read")
        self._access.for_subresource(_form_of(pod), "eviction")
        await self._edits.evict(_stored(pod), if_unchanged=if_unchanged, grace_period=grace_period)

    async def scale(self, obj: Object, replicas: int) -> None:
        """Set the replicas of an object that was read, as `kubectl scale` does, unless already so."""
        self._check_in_use()
        kind = self._access.for_subresource(_form_of(obj), "scale")
        await self._edits.scale(kind, to_json(obj) | _stored(obj), replicas)

    async def disown(self, obj: Object) -> None:
        """Stop being the owner, or one of the users, of a child that was read. The object stays."""
        kind = self._owned_kind(obj)
        await prune.disown(self._executor, self._children.owner, kind, _stored(obj))

    async def co_own(self, obj: ObjectT, *, once: bool = False) -> ObjectT:
        """Make an object of this namespace, or join its owners, with a reference that is not a controller's.

        It gets no label and is never pruned: the garbage collector takes it with its last owner. Its content
        follows what the first owner in its list passes here. With `once`, it stays as it was made.
        """
        child = self._child(obj, None)
        child.once = once
        namespace, name = child.key
        if not self._primary.can_own_in(namespace):
            raise TypeError(f"{child} cannot have an owner from elsewhere")
        self._children.restoring.expect(child)
        existing = await self.get(child.kind, name, namespace=namespace)
        live = await co_owned.co_own(self._executor, self._primary, self._children, child, existing)
        return self._as_child(obj, child, live)

    async def leave(self, obj: Object) -> None:
        """Stop co-owning an object that was read. If it has no other owner, it is deleted."""
        kind = self._owned_kind(obj)
        self._children.damper.forget(self._executor, kind, key_of(_stored(obj)))
        await co_owned.leave(self._executor, self._primary, kind, _stored(obj))

    async def patch(
        self, obj: ObjectT, patch: Json | list[Json], *, if_unchanged: bool = False, subresource: str = ""
    ) -> ObjectT:
        """Patch an object that was read. Nothing is sent if it is already so.

        A dict is a merge patch, in which None removes a field. A list is a JSON Patch. With `if_unchanged`,
        the pass starts over if the object has changed since it was read. That is always so on a
        `subresource`, and for a JSON Patch that has no `test`.
        """
        self._check_in_use()
        if subresource == "scale":
            raise TypeError("use ctx.scale for that subresource")
        if subresource:
            kind = self._access.for_subresource(_form_of(obj), subresource)
        else:
            kind = self._access.for_editing(_form_of(obj))
        current = to_json(obj) | _stored(obj)
        live = await self._edits.patch(kind, current, patch, subresource, if_unchanged=if_unchanged)
        return obj if live is None else self._as_given(obj, live)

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
            except NotFound as error:
                if not is_absent(error):
                    raise

    def _finalizers_of(self, obj: Object) -> list[str]:
        """The object in hand was parsed before this pass stored its own finalizer."""
        metadata = metadata_of(obj)
        if metadata.get("uid") == self._primary.uid:
            metadata = self._primary.raw["metadata"]
        return list(metadata.get("finalizers", ()))

    async def checkpoint(self) -> None:
        """Store the status now: before an effect outside the cluster that a crash must not lose track of."""
        self._check_in_use()
        await self._status.save()

    def requeue_after(self, seconds: Seconds) -> None:
        """Run again after at most this long. The pass still counts as complete, and prunes, if it returns."""
        self._check_in_use()
        self._record.ask_to_run_after(seconds_of(seconds, "requeue_after"))

    def event(self, reason: str, message: str, *, warning: bool = False) -> None:
        """Record an Event on the object. Repeats are counted, and floods dropped."""
        self._send_event(text_of(reason), text_of(message), bool(warning))

    @contextmanager
    def validating(self, reason: str = "InvalidSpec") -> Iterator[FieldErrors]:
        """A block that records faults as a webhook does. If it finds any, the pass ends with them all."""
        errors = FieldErrors()
        yield errors
        if errors.causes:
            raise Terminal(str(errors), reason=reason)

    def _executor_in_use(self) -> Executor:
        self._check_in_use()
        return self._executor

    def _place(self, kind: Kind, namespace: str | None) -> str:
        self._check_in_use()  # every read comes by here
        return super()._place(kind, namespace)

    def _parse(self, form: KindLike, obj: Json) -> Any:
        self._record.given.setdefault(obj["metadata"].get("uid", ""), controller_uid(obj))
        return super()._parse(form, without_notes(obj))

    def _left_out(self, what: str) -> None:
        self._record.unreadable.append(what)

    def _owned_kind(self, obj: Object) -> Kind:
        self._check_in_use()
        return self._access.for_owning(_form_of(obj))

    def _child(self, obj: Object, keep: Keep | None) -> Child:
        kind, body = self._owned_kind(obj), to_json(obj)
        body["apiVersion"], body["kind"] = kind.api_version, kind.name
        metadata = body.setdefault("metadata", {})
        namespace = self._place(kind, metadata.pop("namespace", None))
        if namespace:
            metadata["namespace"] = namespace
        elif kind.namespaced:
            raise TypeError(f"a {kind.name} of a cluster-scoped owner needs metadata.namespace")
        self._redactor.learn(body)
        for text in body.get("stringData", {}).values():
            self._redactor.hide(text)
        default = Keep.WITH_OWNER if kind.name == "PersistentVolumeClaim" else Keep.WHILE_APPLIED
        return Child(kind, body, keep or default, PART.get())

    def _as_child(self, obj: ObjectT, child: Child, live: Json) -> ObjectT:
        self._record.children.append((child.kind, key_of(live)))
        return self._as_given(obj, live)

    def _as_given(self, obj: ObjectT, live: Json) -> ObjectT:
        result: ObjectT = self._parse(_form_of(obj), live)
        return result


def _stored(obj: Object) -> Json:
    """The metadata of an object that was read, which is all that a guarded write needs."""
    metadata = metadata_of(obj)
    if "uid" not in metadata:
        raise TypeError(f"this {kind_of(obj).name} has no uid: pass one that was read from the cluster")
    return {"metadata": metadata}
