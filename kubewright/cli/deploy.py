"""`kubewright deploy`: applies manifests, and stops before the manager if a CRD is refused.

One `kubectl apply` would go on, and roll out a manager that does not fit the CRDs in the cluster.
"""

import json
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from kubewright.cli.dev.crds import read_crds
from kubewright.cli.leftovers import possible_leftovers
from kubewright.manager.names import CRD
from kubewright.model.base import Json
from kubewright.model.errors import InputError
from kubewright.text.yamlio import read_objects

_APPLY = ("apply", "--server-side", "--force-conflicts")
_NO_CONVERSION = json.dumps({"spec": {"conversion": None}})
_SECONDS_TO_ESTABLISH = 20


def deploy(file: Path, kubectl: Sequence[str]) -> None:
    """`kubectl` is the program and its flags, which choose the cluster."""
    objects = read_objects(file)
    if not objects:
        raise InputError(f"{file}: holds no object")
    _refuse_a_deadlock(objects, file)
    others = [obj for obj in objects if obj["kind"] != CRD.name]
    if others != objects:
        crds = read_crds([file])
        _apply_crds(kubectl, crds)
        _await_established(kubectl, crds)
    if others and _send(kubectl, _APPLY, others).returncode:
        raise InputError(f"Not every object in {file} was applied.")
    for leftover in possible_leftovers(objects):
        is_there = any(map(leftover.is_ours, _in_the_cluster(kubectl, [leftover.obj]).values()))
        if is_there and _send(kubectl, ["delete"], [leftover.obj]).returncode:
            raise InputError("A webhook that the project no longer has is still configured.")


def _refuse_a_deadlock(objects: list[Json], file: Path) -> None:
    """A webhook on Pods that is asked about the manager's own keeps every pod from starting.

    kustomize tells the webhook which namespace to spare only while the build holds the Namespace.
    """
    for obj in objects:
        for hook in obj.get("webhooks") or ():
            service = hook.get("clientConfig", {}).get("service", {})
            for expression in hook.get("namespaceSelector", {}).get("matchExpressions", ()):
                spared = expression.get("values", []) if expression.get("operator") == "NotIn" else []
                is_generated = (
                    len(spared) == 2 and spared[0] == "kube-system" and spared[1].endswith("-system")
                )
                if is_generated and service.get("namespace") not in (None, *spared) and _takes_pods(hook):
                    raise InputError(
                        f"{file}: the webhook {hook.get('name')} spares {spared[1]}, but its manager is in "
                        f"{service['namespace']}, and could never start. Keep the Namespace in the overlay."
                    )


def _takes_pods(hook: Json) -> bool:
    resources = {resource for rule in hook.get("rules", ()) for resource in rule.get("resources", ())}
    return hook.get("failurePolicy") != "Ignore" and bool(resources & {"pods", "replicasets", "deployments"})


def _apply_crds(kubectl: Sequence[str], crds: list[Json]) -> None:
    live = _in_the_cluster(kubectl, crds)
    # A CRD that is back to one version cannot lose its conversion by an apply, if somebody else has set its
    # `caBundle`. So the apply keeps the conversion, and a patch then removes it.
    unconverted = []
    for crd in crds:
        conversion = live.get(crd["metadata"]["name"], {}).get("spec", {}).get("conversion", {})
        if "webhook" in conversion and "conversion" not in crd["spec"] and len(crd["spec"]["versions"]) == 1:
            crd["spec"]["conversion"] = conversion
            unconverted.append(crd)
    if _send(kubectl, [*_APPLY, "--dry-run=server"], crds, quiet=True).returncode:
        raise InputError("\n".join([*_advice(crds, live), "Nothing was deployed."]))
    failed = _send(kubectl, _APPLY, crds).returncode
    if unconverted and not failed:
        failed = _send(
            kubectl, ["patch", "--type=merge", f"--patch={_NO_CONVERSION}"], unconverted
        ).returncode
    if failed:
        raise InputError("Not every CRD was applied, so the manager was left as it is.")


def _send(
    kubectl: Sequence[str], arguments: Sequence[str], objects: list[Json], *, quiet: bool = False
) -> subprocess.CompletedProcess[str]:
    """Its errors always reach the terminal."""
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    output = subprocess.PIPE if quiet else None
    try:
        return subprocess.run(
            [*kubectl, *arguments, "--filename=-"], input=text, stdout=output, encoding="utf-8", check=False
        )
    except OSError as error:
        raise InputError(f"--kubectl: {kubectl[0]}: {error.strerror}") from None


def _in_the_cluster(kubectl: Sequence[str], objects: list[Json]) -> dict[str, Json]:
    found = _send(kubectl, ["get", "--ignore-not-found", "--output=json"], objects, quiet=True)
    if found.returncode:
        raise InputError(f"Stopped, since the cluster's {objects[0]['kind']}s cannot be read.")
    if not found.stdout.strip():
        return {}
    reply = json.loads(found.stdout)
    return {obj["metadata"]["name"]: obj for obj in reply.get("items", [reply])}


def _advice(crds: list[Json], live: dict[str, Json]) -> list[str]:
    lines = []
    for crd in crds:
        present = live.get(crd["metadata"]["name"])
        if present:
            versions = {version.get("name") for version in crd["spec"]["versions"]}
            dropped = [version for version in present["status"]["storedVersions"] if version not in versions]
            if dropped:
                kind = present["spec"]["names"]["kind"]
                lines.append(
                    f"{kind} objects may still be stored in {', '.join(dropped)}. Keep that version until "
                    f"another is the storage version, and `kubewright migrate {kind}` has run."
                )
    return lines


def _await_established(kubectl: Sequence[str], crds: list[Json]) -> None:
    """The API server stores a CRD whose names are taken, and only then refuses to serve it."""
    deadline = time.monotonic() + _SECONDS_TO_ESTABLISH
    while True:
        live = _in_the_cluster(kubectl, crds)
        hindrances = {crd["metadata"]["name"]: _hindrance(live.get(crd["metadata"]["name"])) for crd in crds}
        lines = [f"CRD {name} is not served: {text}" for name, text in hindrances.items() if text]
        if not lines:
            return
        if time.monotonic() > deadline:
            raise InputError("\n".join([*lines, "The manager was left as it is."]))
        time.sleep(0.2)


def _hindrance(crd: Json | None) -> str:
    if not crd:
        return "it cannot be read"
    if "deletionTimestamp" in crd["metadata"]:
        return "it is being deleted"
    conditions = {each["type"]: each for each in crd["status"].get("conditions") or ()}
    for name in ("NamesAccepted", "Established"):
        condition = conditions.get(name, {})
        if condition.get("status") != "True":
            return str(condition.get("message", "the API server has not taken it up"))
    return "" if crd["status"]["acceptedNames"] == crd["spec"]["names"] else "its names are not accepted yet"
