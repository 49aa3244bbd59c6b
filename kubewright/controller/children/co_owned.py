"""Objects that several owners hold through plain owner references: no marks, and no finalizer."""

from kubewright.controller.children.child import Child
from kubewright.controller.children.decide import Action, Claim, Way, decide
from kubewright.controller.executor import Executor
from kubewright.controller.marks import Owner, references_except, references_of
from kubewright.controller.primary import Primary
from kubewright.controller.writes import Create
from kubewright.model.base import Json
from kubewright.model.kinds import Kind


async def co_own(executor: Executor, primary: Primary, owner: Owner, child: Child, live: Json | None) -> Json:
    """Make the object, or join its owners. The first owner in the list keeps its content as declared."""
    action, _ = decide(Claim(Way.CO_OWN, owner, primary.kind.name), live)
    if action is Action.CREATE:
        # The garbage collector may have just taken it, along with its owner.
        await primary.confirm_exists(live=True)
        child.body["metadata"]["ownerReferences"] = [primary.reference()]
        return await executor.send(Create(child.kind, child.key, child.body))

    assert action is Action.JOIN and live is not None
    references = references_of(live)
    joining = all(reference["uid"] != primary.uid for reference in references)
    if joining:
        await primary.confirm_exists(live=True)
        references.append(primary.reference())

    patch: Json = {}
    if references[0]["uid"] == primary.uid and not child.once:
        patch = _content_patch(live, child.body)
    if joining:
        patch.setdefault("metadata", {})["ownerReferences"] = references
    if not patch:
        return live
    return await executor.patch(child.kind, live, patch)


async def leave(executor: Executor, primary: Primary, kind: Kind, live: Json) -> None:
    """Stop being an owner. The last one to leave deletes the object."""
    others = references_except(live, primary.uid)
    if others == references_of(live):
        return
    if others:
        await executor.patch(kind, live, {"metadata": {"ownerReferences": others}})
    else:
        await executor.delete(kind, live)


def _content_patch(live: Json, body: Json) -> Json:
    """What gives `live` the sections of `body`. Other people's labels and annotations stay."""
    content = {key: value for key, value in body.items() if key != "metadata"}
    patch = _difference({key: live.get(key) for key in content}, content)
    for section in ("labels", "annotations"):
        present = live["metadata"].get(section, {})
        changed = _difference(present, present | body["metadata"].get(section, {}))
        if changed:
            patch.setdefault("metadata", {})[section] = changed
    return patch


def _difference(old: Json, new: Json) -> Json:
    """The merge patch from one to the other."""
    patch: Json = dict.fromkeys(old.keys() - new.keys())
    for key, value in new.items():
        before = old.get(key)
        if isinstance(value, dict) and isinstance(before, dict):
            below = _difference(before, value)
            if below:
                patch[key] = below
        elif before is None and value in ([], {}):
            continue  # the server leaves out an empty list or map
        elif value != before:
            patch[key] = value
    return patch
