"""The plurals and scopes of built-in kinds, against the API server's discovery."""

import pytest

from kubewright import Kind
from kubewright.local.control_plane import ControlPlane
from kubewright.model.kinds import BUILT_IN_GROUPS


def listed_by(kube):
    """The plural, and whether it is namespaced, by API version and kind."""
    roots = {"v1": "/api/v1"}
    for group in kube.request("GET", "/apis")["groups"]:
        roots |= {each["groupVersion"]: f"/apis/{each['groupVersion']}" for each in group["versions"]}
    return {
        (api_version, resource["kind"]): (resource["name"], resource["namespaced"])
        for api_version, root in roots.items()
        for resource in kube.request("GET", root)["resources"]
        if "/" not in resource["name"]
    }


@pytest.mark.cluster
def test_built_in_kinds_agree_with_a_server_that_serves_every_api(tmp_path):
    flags = [
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=127.96.0.0/16",
        "--runtime-config=api/all=true",
        "--feature-gates=AllAlpha=true,AllBeta=true",
    ]
    server = ControlPlane(tmp_path, api_flags=flags)
    try:
        server.start()
        listed = listed_by(server.kube)
    finally:
        server.stop()
    kinds = [Kind(*key) for key in listed]
    assert {(kind.api_version, kind.name): (kind.plural, kind.namespaced) for kind in kinds} == listed
    # Event is in two groups, and the table has the core one.
    assert {kind.name: kind.group for kind in kinds if kind.group != "events.k8s.io"} == BUILT_IN_GROUPS
