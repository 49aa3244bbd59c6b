"""What an API server publishes about built-in models, and the table of facts that is made from it.

python -m tests.framework.built_in_facts    # rewrites kubewright/model/built_in/facts.txt
"""

import json
import re
import tempfile
from contextlib import contextmanager
from pathlib import Path

from kubernetes.client import models

from kubewright.local.control_plane import ControlPlane
from kubewright.model.built_in.fields import FACTS, is_built_in

HEAD = """\
# What the API server publishes about built-in models, and the `kubernetes` package leaves out.
# Made from Kubernetes {release} by `python -m tests.framework.built_in_facts`; do not edit.
#
# A line is a model, then words of the form `field:fact=value`. Without a field, the fact is the model's.
#   type     quantity or microtime, where the package has plain text or a plain time
#   format   of a number
#   default  in JSON
#   list     the list type; with `keys`, it is a map by those fields
#   map      the map type
"""
# Quantities that are newer than the server. The package's descriptions of these fields say what they hold.
NEWER_QUANTITIES = {
    "PodStatus": "allocatedResources",
    "NodeAllocatableMappedResources": "quantity",
    "NodeAllocatableMapping": "capacityMultiplier deviceMultiplier",
    "NodeAllocatableOverhead": "perContainer perPod",
    "NodeAllocatableOverheadResources": "perContainer perPod",
    "ShareableCapacityStatus": "available consumed total",
}
_VERSIONED = re.compile(r"([A-Z][a-z]+)?V\d+(?:(?:alpha|beta)\d+)?(\w+)")


def every_model():
    found = {name: getattr(models, name) for name in dir(models)}
    return {name: model for name, model in found.items() if is_built_in(model)}


@contextmanager
def server_with_every_api(folder):
    flags = [
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=127.96.0.0/16",
        "--runtime-config=api/all=true",
        "--feature-gates=AllAlpha=true,AllBeta=true",
    ]
    server = ControlPlane(folder, api_flags=flags)
    try:
        server.start()
        yield server
    finally:
        server.stop()


class Published:
    """The schemas in a server's /openapi/v3."""

    def __init__(self, kube):
        version = kube.request("GET", "/version")
        self.release = f"{version['major']}.{version['minor']}"
        self.schemas = {}
        for path in kube.request("GET", "/openapi/v3")["paths"]:
            self.schemas |= (
                kube.request("GET", f"/openapi/v3/{path}").get("components", {}).get("schemas", {})
            )
        self._by_kind = {}
        for key in sorted(self.schemas):
            *_, group, version, kind = key.split(".")
            self._by_kind.setdefault(kind, []).append((group.capitalize(), version.capitalize(), key))

    def key_of(self, model):
        """The name of its schema, or None if the server is too old to have it."""
        if model == "VersionInfo":
            return "io.k8s.apimachinery.pkg.version.Info"
        kind = _VERSIONED.fullmatch(model)[2]
        for group, version, key in self._by_kind.get(kind, ()):
            if model in (version + kind, group + version + kind):
                return key
        return None

    def nearest_key_of(self, model):
        """Else that of another version, if only one group has that name. Core has no other version."""
        others = self._by_kind.get(_VERSIONED.sub(r"\2", model), [])
        unambiguous = len({group for group, _, _ in others}) == 1 and others[0][0] != "Core"
        return self.key_of(model) or (others[-1][2] if unambiguous else None)


def reference_in(schema):
    """The key of the schema that this one refers to, or nothing."""
    return schema.get("allOf", [schema])[0].get("$ref", "").rpartition("/")[2]


def _facts(schema, required):
    leaf = schema
    while inner := leaf.get("items") or leaf.get("additionalProperties"):
        leaf = inner
    special = reference_in(leaf).rpartition(".")[2]
    if special in ("Quantity", "MicroTime"):
        yield f"type={special.lower()}"
    if leaf.get("format") in ("int32", "int64", "double"):
        yield f"format={leaf['format']}"
    # Go's zero value is published as the default of each required field, and of each struct.
    if schema.get("default", {}) != {} and not (required and not schema["default"]):
        yield f"default={json.dumps(schema['default'])}"
    if "x-kubernetes-list-map-keys" in schema:
        yield f"keys={','.join(schema['x-kubernetes-list-map-keys'])}"
    elif "x-kubernetes-list-type" in schema and "items" in schema:  # a few fields that are no lists have one
        yield f"list={schema['x-kubernetes-list-type']}"
    if "x-kubernetes-map-type" in schema:
        yield f"map={schema['x-kubernetes-map-type']}"


def table(published):
    lines = []
    for name, model in sorted(every_model().items()):
        schema = published.schemas.get(published.nearest_key_of(name), {})
        words = [f":{fact}" for fact in _facts(schema, False)]
        newer = NEWER_QUANTITIES.get(_VERSIONED.sub(r"\2", name), "").split()
        for attribute, field in model.model_fields.items():
            wire = field.serialization_alias or attribute
            if wire in schema.get("properties", {}):
                required = wire in schema.get("required", ())
                words += [f"{wire}:{fact}" for fact in _facts(schema["properties"][wire], required)]
            elif wire in newer:
                words.append(f"{wire}:type=quantity")
        if words:
            lines.append(" ".join([name, *words]))
    return HEAD.format(release=published.release) + "\n".join(lines) + "\n"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, server_with_every_api(Path(scratch)) as running:
        FACTS.write_text(table(Published(running.kube)), encoding="utf-8")
