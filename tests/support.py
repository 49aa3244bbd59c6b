"""Helpers for the tests of the shipped kinds."""

import base64
import subprocess
import sys
from pathlib import Path

import pytest

from kubewright import ApiError, Permission
from kubewright.text.yamlio import read_objects

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
OWN_A_NEW_KIND = Permission("*", ["*/finalizers"], ["update"])
"""For a controller of a kind that the test installed.

The API server's check of owner references learns of new kinds every 30 s, and until then refuses the
child. It skips that check for an account with this right.
"""


def shared(path):
    """A path in the reference material beside the checkout; the test is skipped without it."""
    if not (SHARED / path).exists():
        pytest.skip(f"../shared/{path} is absent")
    return SHARED / path


def reference_objects(path):
    return read_objects(shared(f"reference/{path}"))


def crd_parity(generated, reference, *flags):
    command = [sys.executable, shared("tools/crd-parity"), generated, reference, *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def secret(name, data):
    encoded = {
        key: base64.b64encode(v if isinstance(v, bytes) else v.encode()).decode() for key, v in data.items()
    }
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": encoded}


def open_crd(group, version, kind, plural, scope="Namespaced"):
    """A CRD that accepts any content, standing in for a third party's."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


def refusal(request, *arguments, **keywords):
    """The error with which the API server refuses a request."""
    with pytest.raises(ApiError) as caught:
        request(*arguments, **keywords)
    return caught.value


def fields(error):
    """The field paths that a 422 names."""
    assert error.code == 422, error
    return [cause["field"] for cause in error.status["details"]["causes"]]


def owned_by(obj, owner):
    """`obj` as an upstream operator would have made it for `owner`."""
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {
        "controller": True,
        "blockOwnerDeletion": True,
    }
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    return obj | {"metadata": obj["metadata"] | {"ownerReferences": [reference]}}


def placed(kube, obj):
    """`obj` in the namespace of `kube`, though not created."""
    return obj | {"metadata": obj["metadata"] | {"namespace": kube.namespace}}


def pod_spec(workload):
    return workload["spec"]["template"]["spec"]


def env(workload, container=0):
    return {item["name"]: item.get("value") for item in pod_spec(workload)["containers"][container]["env"]}


def await_collector(kube, kind):
    """Wait until the garbage collector has seen every Secret, or ConfigMap. It cannot orphan others."""
    nobody = {"apiVersion": "v1", "kind": "ConfigMap", "name": "nobody", "uid": "none"}
    metadata = {"name": "last-to-be-seen", "ownerReferences": [nobody]}
    kube.create({"apiVersion": "v1", "kind": kind, "metadata": metadata})
    kube.wait_gone(kind, metadata["name"])


def assert_successor_keeps_statefulset(kube, obj):
    """Create `obj`, delete it with `--cascade=orphan` and create it again. No pod may restart."""
    kind, name = obj["kind"], kube.create(obj)["metadata"]["name"]
    kube.wait(kind, name)
    (before,) = kube.list("StatefulSet")
    kube.delete(kind, name, propagationPolicy="Orphan", wait=True)
    kube.create(obj)
    kube.wait(kind, name)
    (after,) = kube.list("StatefulSet")
    assert (after["metadata"]["uid"], after["spec"]) == (before["metadata"]["uid"], before["spec"])
