"""What backup tools such as Velero save, and how they restore it."""

import contextlib
import copy
import re
from collections.abc import Iterable, Mapping, Sequence

from kubewright.client.errors import Conflict, NotFound
from kubewright.controller.marks import controller_of, owners_of, references_of
from kubewright.local.kube import Kube
from kubewright.model.base import Json
from kubewright.model.objects import key_of, uid_of

FIELD_MANAGER = "restorer"
_KEPT_METADATA = ("name", "generateName", "namespace", "labels", "annotations", "finalizers")
_JOB_UID_LABELS = ("controller-uid", "batch.kubernetes.io/controller-uid")
_BEFORE_WORKLOADS = ("PersistentVolumeClaim", "ServiceAccount", "Secret", "ConfigMap")


def owner_uids(obj: Json) -> set[str]:
    """Its owners, by reference or by our marks."""
    return {reference["uid"] for reference in references_of(obj)} | {owner.uid for owner in owners_of(obj)}


def is_claim_of(claim: Json, workload: Json) -> bool:
    """Whether `workload` is a StatefulSet that made this claim from a template."""
    if (claim["kind"], workload["kind"]) != ("PersistentVolumeClaim", "StatefulSet"):
        return False
    namespace, name = key_of(claim)
    stem = re.sub(r"-\d+$", "", name)
    templates = workload["spec"].get("volumeClaimTemplates", ())
    stems = [f"{template['metadata']['name']}-{key_of(workload)[1]}" for template in templates]
    return namespace == key_of(workload)[0] and stem in stems


def is_backed_up(obj: Json) -> bool:
    """False for what is on its way out, and for what Kubernetes derives, such as a Deployment's pods."""
    if "deletionTimestamp" in obj["metadata"]:
        return False
    if obj["kind"] == "ServiceAccount":
        return key_of(obj)[1] != "default"
    controller = controller_of(obj)
    if controller is None or obj["kind"] == "PersistentVolumeClaim" or owners_of(obj):
        return True
    return controller["apiVersion"] not in ("apps/v1", "batch/v1")


def in_stages(backup: Sequence[Json], made: Sequence[Json], *, owners_first: bool) -> list[list[Json]]:
    """The backup by level of ownership. `made` is what a person created, with the main object last.

    Ahead of all levels go the other objects that own nothing, since a webhook may ask for them, and
    the children outside their owner's namespace. A StatefulSet's claims go just before it.
    """
    by_uid = {uid_of(obj): obj for obj in backup}
    position = {uid_of(obj): index for index, obj in enumerate(made)}
    having_children = {uid for obj in backup for uid in owner_uids(obj)} | {uid_of(made[-1])}

    def depth(obj: Json, below: frozenset[str] = frozenset()) -> int:
        owners = (owner_uids(obj) & by_uid.keys()) - below  # `below` ends a circle of references
        return max((1 + depth(by_uid[uid], below | {uid}) for uid in owners), default=0)

    def goes_ahead(obj: Json) -> bool:
        if depth(obj) == 0:
            return uid_of(obj) not in having_children
        return any(owner.namespace not in ("", key_of(obj)[0]) for owner in owners_of(obj))

    ahead: list[Json] = []
    levels: dict[int, list[Json]] = {}
    for obj in sorted(
        backup, key=lambda obj: (obj["kind"] not in _BEFORE_WORKLOADS, position.get(uid_of(obj), 0))
    ):
        leader = next((other for other in backup if is_claim_of(obj, other)), obj)
        if goes_ahead(leader):
            ahead.append(obj)
        else:
            levels.setdefault(depth(leader), []).append(obj)
    stages = [ahead] + [levels[level] for level in sorted(levels, reverse=not owners_first)]
    return [stage for stage in stages if stage]


def restore(
    kube: Kube, objects: Iterable[Json], *, namespaces: Mapping[str, str] | None = None, managed_fields: bool
) -> list[Json]:
    """Create the objects anew, in order, and return those that did not exist already.

    `namespaces` maps the backup's namespaces to the ones to restore into. With `managed_fields`, each
    object gets its original `managedFields` patched back right after its creation.
    """
    restored = []
    for original in objects:
        fresh = _without_identity(original, namespaces or {})
        there = kube.within(fresh["metadata"].get("namespace", ""))
        try:
            created = there.create(fresh, fieldManager=FIELD_MANAGER)
        except Conflict:
            continue
        managers = original["metadata"].get("managedFields")
        if managed_fields and managers:
            patch = {"metadata": {"managedFields": managers}}
            kind, name = kube.kind(fresh), fresh["metadata"]["name"]
            with contextlib.suppress(NotFound):  # somebody has deleted it already, which the caller will see
                created = there.patch(kind, name, patch, fieldManager=FIELD_MANAGER)
        restored.append(created)
    return restored


def _without_identity(original: Json, namespaces: Mapping[str, str]) -> Json:
    obj = copy.deepcopy(original)
    obj.pop("status", None)
    metadata = {key: value for key, value in obj["metadata"].items() if key in _KEPT_METADATA}
    if metadata.get("namespace") in namespaces:
        metadata["namespace"] = namespaces[metadata["namespace"]]
    obj["metadata"] = metadata
    if (obj["apiVersion"], obj["kind"]) == ("v1", "Service"):
        _drop_addresses(obj["spec"])
    if (obj["apiVersion"], obj["kind"]) == ("batch/v1", "Job") and not obj["spec"].get("manualSelector"):
        _drop_selector(obj)
    return obj


def _drop_selector(job: Json) -> None:
    """The server refuses a Job whose generated selector holds another uid."""
    job["spec"].pop("selector", None)
    for metadata in (job["metadata"], job["spec"]["template"].get("metadata", {})):
        for label in _JOB_UID_LABELS:
            metadata.get("labels", {}).pop(label, None)


def _drop_addresses(spec: Json) -> None:
    """The server hands out a Service's addresses and node ports again. A headless one stays headless."""
    if spec.get("clusterIP") != "None":
        spec.pop("clusterIP", None)
        spec.pop("clusterIPs", None)
    spec.pop("healthCheckNodePort", None)
    for port in spec.get("ports", ()):
        port.pop("nodePort", None)
