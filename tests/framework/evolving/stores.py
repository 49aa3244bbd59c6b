"""What the tests of migration look at."""

import json
import subprocess
from base64 import b64decode

import pytest


def in_etcd(cluster, kind):
    """Each object of the kind as it is stored, by name."""
    etcdctl, tls = cluster.binaries["etcd"].with_name("etcdctl"), cluster.folder / "etcd"
    if not etcdctl.exists():
        pytest.skip("there is no etcdctl beside etcd")
    flags = [f"--endpoints=https://127.0.0.1:{cluster._etcd_port}", f"--cacert={tls}/ca.crt"]
    flags += [f"--cert={tls}/tls.crt", f"--key={tls}/tls.key", "--write-out=json"]
    reply = subprocess.check_output(
        [etcdctl, *flags, "get", "--prefix", f"/registry/{kind.group}/{kind.plural}/"]
    )
    objects = [json.loads(b64decode(each["value"])) for each in json.loads(reply).get("kvs", ())]
    return {obj["metadata"]["name"]: obj for obj in objects}


def versions_in_etcd(cluster, kind):
    return {obj["apiVersion"].rpartition("/")[2] for obj in in_etcd(cluster, kind).values()}


def stored_versions(cluster, kind):
    return cluster.kube.get("CustomResourceDefinition", kind.resource)["status"]["storedVersions"]


def owners(obj):
    """The paths that each field manager owns."""

    def paths(fields):
        for step, below in fields.items():
            name = step.removeprefix("f:")
            if step != ".":
                yield from [f"{name}.{path}" for path in paths(below)] or [name]

    found = {}
    for entry in obj["metadata"].get("managedFields", ()):
        found.setdefault(entry["manager"], set()).update(paths(entry["fieldsV1"]))
    return found
