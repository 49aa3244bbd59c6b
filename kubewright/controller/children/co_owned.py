"""Objects that several owners hold through plain owner references: no label, no pruning, no finalizer."""

from kubewright.cache.origin import is_our_entry
from kubewright.controller.children import adopt, fields, takeover
from kubewright.controller.children.apply import Children
from kubewright.controller.children.child import Child
from kubewright.controller.children.decide import Action, Claim, Way, decide
from kubewright.controller.children.drift import drifted
from kubewright.controller.executor import Executor
from kubewright.controller.marks import APPLIED, annotations_of, references_except, references_of
from kubewright.controller.primary import Primary
from kubewright.controller.writes import IF_ABSENT, Apply, Create, Patch, guard_for
from kubewright.model.base import Json
from kubewright.model.kinds import Kind


async def co_own(
    executor: Executor, primary: Primary, children: Children, child: Child, live: Json | None
) -> Json:
    """Make the object, or join its owners. The first owner in the list keeps its content as declared."""
    child.tidy()
    if not child.once:
        child.body["metadata"]["annotations"][APPLIED] = child.digest(primary.uid)
    if decide(Claim(Way.CO_OWN, children.owner, primary.kind.name), live).action is Action.CREATE:
        if children.restoring.concerns(child):
            children.restoring.wait_for(child)
        # The garbage collector may have just taken it, along with its owner.
        await primary.confirm_exists(live=True)
        body = _with_references(child.body, [primary.reference()])
        write = (
            Create(child.kind, child.key, body)
            if child.once
            else Apply(child.kind, child.key, body, IF_ABSENT)
        )
        return await children.damper.send(executor, write, None)

    assert live is not None
    if primary.orphaning:  # with the reference back, it would be collected
        return live
    references = references_of(live)
    joining = all(reference["uid"] != primary.uid for reference in references)
    if joining:
        await primary.confirm_exists(live=True)
        references.append(primary.reference())

    keeps_content = references[0]["uid"] == primary.uid and not child.once
    if keeps_content:
        live = await _remove_other_keys(executor, children, child, live)
    if keeps_content and not await _is_up_to_date(executor, child, live):
        if joining or APPLIED not in annotations_of(live):
            live = await _take_over_fields(executor, child, live)
        # An apply removes what it leaves out, so it names every owner, as they were read.
        body = _with_references(child.body, references)
        write = Apply(child.kind, child.key, body, guard_for(live, if_unchanged=True))
        return await takeover.apply_over_leftovers(executor, write, live, children.damper)
    if joining:
        return await executor.patch(child.kind, live, {"metadata": {"ownerReferences": references}})
    return live


async def leave(executor: Executor, primary: Primary, kind: Kind, live: Json) -> None:
    """Stop being an owner. The last one to leave deletes the object."""
    others = references_except(live, primary.uid)
    if others == references_of(live):
        return
    if others:
        await executor.patch(kind, live, {"metadata": {"ownerReferences": others}})
    else:
        await executor.delete(kind, live)


def _with_references(body: Json, references: list[Json]) -> Json:
    return body | {"metadata": body["metadata"] | {"ownerReferences": references}}


async def _remove_other_keys(executor: Executor, children: Children, child: Child, live: Json) -> Json:
    """The server adds no keys to a ConfigMap or a Secret, so these follow the first owner exactly."""
    others = {} if child.kind.group else child.other_keys(live)
    patch = {section: keys for section, keys in others.items() if section in child.body}
    if not patch:
        return live
    write = Patch(child.kind, child.key, patch, guard_for(live, if_unchanged=True))
    return await children.damper.send(executor, write, live)


def _is_exactly(body: Json, live: Json) -> bool:
    """Whether an object that has no digest needs none yet: it has the content, and nothing more."""
    for section in ("labels", "annotations"):
        wanted = {key: value for key, value in body["metadata"].get(section, {}).items() if key != APPLIED}
        if not wanted.items() <= live["metadata"].get(section, {}).items():
            return False
    return all(live.get(key) == value for key, value in body.items() if key != "metadata")


async def _is_up_to_date(executor: Executor, child: Child, live: Json) -> bool:
    digest = annotations_of(live).get(APPLIED)
    if digest is None:
        return _is_exactly(child.body, live)
    if digest != annotations_of(child.body)[APPLIED]:
        return False
    cache, kind, key = executor.cache, child.kind, child.key
    entry = cache.informer(kind, key[0], cache.general_view(kind)).store.get(key)
    if entry:
        entry = await cache.with_body(kind, key, entry)
    return entry is not None and (entry.verified or not drifted(child.body, live, entry.fields))


async def _take_over_fields(executor: Executor, child: Child, read: Json) -> Json:
    """For an object that no apply of ours made: let later applies remove what they leave out."""
    live = await executor.cache.client.get(child.kind, child.key)
    if not live or live["metadata"]["resourceVersion"] != read["metadata"]["resourceVersion"]:
        return read  # the apply's guard will fail
    metadata = live["metadata"]
    for entry in metadata.get("managedFields", ()):
        if is_our_entry(entry) and entry["operation"] == "Update":  # format 1 made these objects by a POST
            entry["manager"] = adopt.GO_DEFAULT_MANAGER
    migrated = adopt.migrated_fields(child.kind, live)
    if migrated:
        metadata["managedFields"] = migrated
    entries = fields.without_rivals_share(child.body, live) or migrated
    return await takeover.set_managers(executor, child, live, entries)
