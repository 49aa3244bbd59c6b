"""Reading a plan, as `manager.plan` and `manager.assert_planned` give it."""

import json

from kubewright import Kind


def changes(plan):
    """Such as `update StatefulSet/cache`."""
    return {f"{each['action']} {_name(each)}" for each in plan["changes"]}


def restarts(plan):
    return {_name(each) for each in plan["changes"] if each["restartsPods"]}


def diff(plan, name):
    """By path: the value before and the value after, with None for an absent one."""
    (change,) = [each for each in plan["changes"] if _name(each) == name]
    return {each["path"]: (each.get("before"), each.get("after")) for each in change["diff"]}


def effects(plan):
    return [f"{each['action']} {each['what']}" for each in plan["effects"]]


def waits(plan):
    return {_name(each): each["message"] for each in plan["waiting"]}


def assert_takeover_planned(manager, kube, await_settled, later=()):
    """Plan with the manager stopped, and start it. It must write the planned objects, and no others.

    `later` names those, as `(resource, name)`, that it writes only after a wait. Gives the plan.
    """
    plan = manager.plan(kube.namespace)
    assert plan["errors"] == plan["skipped"] == [], plan
    first_write = len(manager.proxy.writes)
    manager.start()
    await_settled()
    manager.assert_quiet()
    writes = [each for each in manager.proxy.writes[first_write:] if not _is_bookkeeping(each)]
    written = {(each.resource, each.name or json.loads(each.body)["metadata"]["name"]) for each in writes}
    planned = set(later)
    for each in plan["changes"]:
        kind = Kind(each["apiVersion"], each["kind"])
        planned.add((kind.plural, each["name"]))
        if each["action"] == "delete":  # perhaps by the garbage collector
            kube.wait_gone(kind, each["name"])
            written.add((kind.plural, each["name"]))
    assert written == planned, f"these differ: {written ^ planned}"
    settled = manager.plan(kube.namespace)
    assert settled["changes"] == settled["effects"] == settled["errors"] == [], settled
    return plan


def _is_bookkeeping(write):
    """A plan leaves out statuses, and the framework's notes on an owner."""
    if write.subresource == "status":
        return True
    body = json.loads(write.body) if write.verb == "patch" else None
    if not isinstance(body, dict) or body.keys() != {"metadata"}:
        return False
    metadata = body["metadata"]
    has_only_annotations = metadata.keys() - {"uid", "resourceVersion"} == {"annotations"}
    return has_only_annotations and all("kubewright.io/" in name for name in metadata["annotations"])


def _name(entry):
    return f"{entry['kind']}/{entry['name']}"
