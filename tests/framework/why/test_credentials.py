"""Callers with certificates and plugins, and managers that may not have anything reviewed."""

import base64
import json
import sys
from dataclasses import replace

import pytest

from kubewright.project.registry import Project, Registration
from kubewright.testing import LocalCluster, RunningManager, eventually
from tests.framework.why.asking import WIDGETS, Authority, Why, grant
from tests.framework.widgets import WIDGET, WIDGET_CRD, Mirror, widget
from tests.support import ROOT

pytestmark = pytest.mark.long
AUTHORITY = Authority()
READERS = {"kind": "Group", "name": "readers"}


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    """A cluster that accepts client certificates."""
    plane = LocalCluster(tmp_path_factory.mktemp("certificates"))
    plane._api_flags = [*plane._api_flags, f"--client-ca-file={plane.write('clients.crt', AUTHORITY.pem)}"]
    with plane:
        plane.install_crds([WIDGET_CRD])
        plane.kube.create(widget())
        grant(plane.kube, READERS, WIDGETS)
        eventually(
            lambda: plane.kube.within("kube-system").get("ConfigMap", "extension-apiserver-authentication")
        )
        yield plane


def manager_on(plane, **options):
    project = Project("test", ROOT, [Registration(WIDGET, controllers={"widget": Mirror})])
    return RunningManager(plane, lambda _: project, **options)


def report_for(plane, user):
    return Why(plane.write_kubeconfig("user", replace(plane.config(), user=user)), "default").json("widget/w")


def plugin(**status):
    version = "client.authentication.k8s.io/v1"
    answer = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})
    command = {"command": sys.executable, "args": ["-c", f"print({answer!r})"]}
    return {"exec": {"apiVersion": version, "interactiveMode": "Never", **command}}


def test_each_way_to_log_in(plane):
    reader = AUTHORITY.user("ann", "others", "readers")
    certificate, key = (base64.b64decode(each).decode() for each in reader.values())
    users = [
        reader,
        plugin(token=plane.token),
        plugin(clientCertificateData=certificate, clientKeyData=key),
        AUTHORITY.user("root", "system:masters") | {"as": "bob", "as-groups": ["readers"]},
        Authority().user("stranger", "readers") | {"token": plane.token},
    ]
    with manager_on(plane) as manager:
        manager.settle()
        for user in users:
            assert report_for(plane, user)["notes"] == []
        reviews = [
            json.loads(each.body)
            for each in manager.proxy.requests
            if each.resource == "subjectaccessreviews"
        ]
        assert reviews[0]["spec"] == {
            "user": "ann",
            "groups": ["others", "readers", "system:authenticated"],
            "resourceAttributes": {
                "verb": "get",
                "group": WIDGET.group,
                "resource": "widgets",
                "namespace": "default",
                "name": "w",
            },
        }


def test_a_manager_that_cannot_read_the_client_ca_says_so(plane):
    with manager_on(plane) as manager, manager.proxy.fail(403, name="extension-apiserver-authentication"):
        manager.settle()
        report = report_for(plane, AUTHORITY.user("ann", "readers"))
        assert report["source"] == "cluster" and "cannot read the cluster's client CA" in report["notes"][1]
        assert report_for(plane, {"token": plane.token})["source"] == "manager"


def test_a_manager_with_a_developers_own_rights(plane):
    developer = AUTHORITY.user("dev")
    rule = {"apiGroups": ["", WIDGET.group], "resources": ["*"], "verbs": ["*"]}
    grant(plane.kube, {"kind": "User", "name": "dev"}, rule)
    manager = manager_on(plane, namespaces=("default",))
    manager.config = replace(plane.config(), user=developer)
    with manager:
        manager.settle()
        assert report_for(plane, developer)["source"] == "manager"
        assert report_for(plane, {"token": plane.token})["source"] == "manager"
        assert report_for(plane, AUTHORITY.user("ann", "readers"))["source"] == "cluster"
