"""Helpers for testing the shipped kinds with `run_pass`."""

import copy
from fnmatch import fnmatchcase

from kubewright import NotFound, kind_of
from kubewright.testing import run_pass

_MOST_PASSES = 30


def bring_up(obj):
    """Give a workload, Job, claim or load balancer the status that it has once all is well."""
    kind, spec = obj["kind"], obj.get("spec", {})
    if kind in ("Deployment", "StatefulSet"):
        counts = ("replicas", "updatedReplicas", "readyReplicas", "availableReplicas")
        obj["status"] = dict.fromkeys(counts, spec.get("replicas", 1))
        obj["status"]["observedGeneration"] = obj["metadata"]["generation"]
    elif kind == "Job":
        obj["status"] = {"succeeded": 1, "conditions": [{"type": "Complete", "status": "True"}]}
    elif kind == "PersistentVolumeClaim":
        obj["status"] = {"phase": "Bound", "capacity": spec["resources"]["requests"]}
    elif kind == "Service" and spec.get("type") == "LoadBalancer":
        obj.setdefault("status", {"loadBalancer": {"ingress": [{"ip": "192.0.2.10"}]}})


async def converge(controller, obj, *, given=(), hold=(), **options):
    """Run passes until one changes nothing, and bring the children up between them.

    Children whose names match a glob in `hold` are left as they are. The result is the last pass's, with
    the deletions and Events of them all.
    """
    result = await run_pass(controller, obj, given=given, **options)
    deleted, events = list(result.deleted), list(result.events)
    for _ in range(_MOST_PASSES):
        for child in result.children:
            if not any(fnmatchcase(child["metadata"]["name"], pattern) for pattern in hold):
                bring_up(child)
        before, result = result.objects, await run_pass(controller, result, **options)
        deleted += result.deleted
        events += [event for event in result.events if event not in events]
        if result.objects == before:
            result.deleted[:], result.events[:] = deleted, events
            return result
    raise AssertionError(f"still changing after {_MOST_PASSES} passes: {result.outcome}")


def assert_accepted(kube, objects):
    """The real API server takes each object, in a dry run, with no unknown field and no warning."""
    assert objects
    for obj in copy.deepcopy(objects):
        obj.pop("status", None)
        for field in ("namespace", "uid", "resourceVersion", "generation", "creationTimestamp"):
            obj["metadata"].pop(field, None)
        kube.apply(obj, dryRun="All", fieldValidation="Strict")
        assert kube.warnings == [], (obj["kind"], obj["metadata"]["name"])


def serving(objects):
    """An `on_request` that answers GETs with these objects as they are now, before a planned edit."""
    by_path = {}
    for obj in copy.deepcopy(objects):
        kind, metadata = kind_of(obj), obj["metadata"]
        by_path[f"{kind.root}/namespaces/{metadata.get('namespace')}/{kind.plural}/{metadata['name']}"] = obj

    def answer(method, path, body):
        assert method == "GET"
        if path not in by_path:
            raise NotFound(404, f"there is no {path}")
        return by_path[path]

    return answer
