"""Whether a child with `recreate=True` is to be deleted and made anew.

It takes two answers from the server: the kind's validation refuses the change, and a new object with
the same body would be admitted. So the child never goes for a body that could not take its place.
"""

import copy

from kubewright.cache.origin import is_our_entry
from kubewright.client.api import Api
from kubewright.client.errors import ApiError
from kubewright.controller.children.child import Child
from kubewright.controller.children.fields import covers
from kubewright.controller.executor import Executor
from kubewright.controller.writes import Create
from kubewright.model.base import Json

_HOLD_OTHER_DATA = (
    "customresourcedefinitions.apiextensions.k8s.io",
    "namespaces",
    "persistentvolumeclaims",
    "persistentvolumes",
)


def refuses_the_change(child: Child, refusal: ApiError) -> bool:
    """Whether the refusal may be that of an immutable field.

    An admission policy can answer 422 as well, but gives no such cause. To delete the child would get
    round it. A field that is missing or repeated is the result of a merge with another writer's fields.
    """
    if refusal.code != 422:
        return False
    if child.kind.resource in _HOLD_OTHER_DATA and "immutable" not in str(refusal):
        return False  # such as a claim that is to shrink, which is no reason to lose what is on it
    return refusal.caused_by("FieldValueInvalid") or refusal.caused_by("FieldValueForbidden")


async def ignores_the_change(api: Api, child: Child, live: Json) -> bool:
    """A Service that we made headless stays so when `clusterIP` is left out, and the server says nothing."""
    if child.kind.resource != "services" or live["spec"].get("clusterIP") != "None":
        return False
    spec = child.body.get("spec", {})
    if spec.get("clusterIP") or spec.get("clusterIPs") or spec.get("type") == "ExternalName":
        return False
    stored = await api.get(child.kind, child.key)  # the cache has no managedFields
    entries = stored["metadata"].get("managedFields", ()) if stored else ()
    return any(is_our_entry(each) and covers(each["fieldsV1"], ("spec", "clusterIP")) for each in entries)


async def check_successor(executor: Executor, child: Child, body: Json, live: Json) -> None:
    """Raise unless the server would make `body`, were it not for the name."""
    is_service = child.kind.resource == "services"
    if is_service:
        body = _without_addresses_of(live, body)
    if child.kind.resource == "priorityclasses.scheduling.k8s.io" and live.get("globalDefault"):
        body = body | {"globalDefault": False}  # there can be only one, and the old one still is that
    try:
        await _dry_run(executor.cache.client, child, body)
        if is_service:
            await _try_addresses(executor, child, body.get("spec", {}), live)
    except ApiError as error:
        message = f"{child} cannot be changed so, and stays, since a new one was refused too: {error}"
        raise type(error)(error.code, message, error.status, error.retry_after) from None


async def _dry_run(api: Api, child: Child, body: Json) -> None:
    try:
        await api.create(child.kind, body, dry_run=True)
    except ApiError as error:
        # The name is the last thing that the server looks at, after validation, policies and quota.
        if error.status.get("reason") != "AlreadyExists":
            raise


async def _try_addresses(executor: Executor, child: Child, spec: Json, live: Json) -> None:
    """A dry run allocates no IP or node port. So a Service without pods takes the new ones for a moment."""
    addresses = spec.get("clusterIPs") or [spec.get("clusterIP")]
    addresses = [each for each in addresses if each and each != "None"]
    node_ports = [port for port in spec.get("ports", ()) if port.get("nodePort")]
    if not addresses and not node_ports:
        return
    trial: Json = {"type": "NodePort" if node_ports else "ClusterIP", "ports": node_ports or [{"port": 1}]}
    if addresses:
        trial |= {
            "clusterIP": addresses[0],
            "clusterIPs": addresses,
            "ipFamilyPolicy": spec.get("ipFamilyPolicy"),
        }
    old = live["metadata"]
    key = child.key[0], f"address-check-{old['uid']}"
    owner = {"apiVersion": "v1", "kind": "Service", "name": old["name"], "uid": old["uid"]}
    metadata = {"namespace": key[0], "name": key[1], "ownerReferences": [owner]}
    left_by_a_crash = await executor.cache.client.get(child.kind, key)
    if left_by_a_crash and left_by_a_crash["metadata"].get("ownerReferences") == [owner]:
        await executor.delete(child.kind, left_by_a_crash, if_unchanged=False)
    body = child.kind.new(key[1], spec=trial) | {"metadata": metadata}
    made = await executor.send(Create(child.kind, key, body))
    await executor.delete(child.kind, made, if_unchanged=False)


def _without_addresses_of(live: Json, service: Json) -> Json:
    """The old Service's IPs and node ports count as taken, although they come free with it."""
    service, old = copy.deepcopy(service), live["spec"]
    spec = service.get("spec", {})
    asked = {spec.get("clusterIP"), *spec.get("clusterIPs", ())} - {None}
    if asked <= set(old.get("clusterIPs", ())) - {"None"}:
        spec.pop("clusterIP", None)
        spec.pop("clusterIPs", None)
    if spec.get("type") in ("NodePort", "LoadBalancer"):
        held = {old.get("healthCheckNodePort"), *(port.get("nodePort") for port in old.get("ports", ()))}
        for port in spec.get("ports", ()):
            if port.get("nodePort") in held:
                port.pop("nodePort", None)
        if spec.get("healthCheckNodePort") in held:
            spec.pop("healthCheckNodePort", None)
    return service
