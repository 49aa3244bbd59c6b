"""Objects that several owners hold through plain owner references: no marks, and no finalizer."""

from typing import Any

from kubewright.controller.subject import Subject
from kubewright.controller.writer import Writer
from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.objects import key_of


def references_of(obj: Json) -> list[Json]:
    return list(obj["metadata"].get("ownerReferences", ()))


async def join(
    writer: Writer, subject: Subject, kind: Kind, body: Json, live: Json | None, once: bool
) -> Json:
    identity = {"apiVersion": subject.kind.api_version, "kind": subject.kind.name}
    mine = identity | {"name": subject.key[1], "uid": subject.uid}
    if live is None:
        await subject.confirm(live=True)  # the garbage collector may have just taken it, with its owner
        body["metadata"]["ownerReferences"] = [mine]
        return await writer.write(kind, key_of(body), writer.client.create(kind, body))
    references, patch = references_of(live), {}
    metadata: Json = {}
    if all(reference["uid"] != subject.uid for reference in references):
        await subject.confirm(live=True)
        metadata["ownerReferences"] = references = [*references, mine]
    if references[0]["uid"] == subject.uid and not once:
        content = {key: value for key, value in body.items() if key != "metadata"}
        patch = _difference({key: live.get(key) for key in content}, content)
        for section in ("labels", "annotations"):
            present = live["metadata"].get(section, {})
            if changed := _difference(present, present | body["metadata"].get(section, {})):
                metadata[section] = changed
    if not (patch or metadata):
        return live
    return await writer.patch(kind, live["metadata"], patch | {"metadata": metadata})


async def leave(writer: Writer, subject: Subject, kind: Kind, live: Json) -> None:
    metadata, references = live["metadata"], references_of(live)
    others = [reference for reference in references if reference["uid"] != subject.uid]
    if others == references:
        return
    if others:
        await writer.patch(kind, metadata, {"metadata": {"ownerReferences": others}})
    else:
        await writer.delete(kind, key_of(live), {key: metadata[key] for key in ("uid", "resourceVersion")})


def _difference(old: Json, new: Json) -> Json:
    """The merge patch from one to the other. The server leaves out an empty list or map."""
    patch: dict[str, Any] = dict.fromkeys(old.keys() - new.keys())
    for key, value in new.items():
        before = old.get(key)
        if isinstance(value, dict) and isinstance(before, dict):
            patch |= {key: below} if (below := _difference(before, value)) else {}
        elif value != before and not (before is None and value in ([], {})):
            patch[key] = value
    return patch
