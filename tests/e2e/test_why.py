"""`kubewright why`, from outside any project, against the two pods of config/default."""

import subprocess
import sys
from dataclasses import replace

import pytest

from kubewright import Kind
from kubewright.client.config import load_config
from kubewright.codegen.rbac import RBAC
from kubewright.manager.pki import issue
from kubewright.testing import eventually
from kubewright.text import yamlio
from tests.e2e.cluster import SYSTEM
from tests.framework.why.asking import account, grant
from tests.support import secret

MEMCACHED = Kind("memcached.openstack.org/v1beta1", "Memcached")
READ = {"apiGroups": [MEMCACHED.group], "resources": ["memcacheds"], "verbs": ["get"]}


@pytest.fixture
def why(cluster, kube, tmp_path):
    """Makes a Memcached that waits for a Secret, and gives a function that asks about it as some user."""
    kube.create(
        MEMCACHED.new(
            "cache", spec={"containerImage": "localhost/absent", "tls": {"secretName": "cache-tls"}}
        )
    )
    kube.wait(MEMCACHED, "cache", lambda obj: "cache-tls" in str(obj["status"]), timeout=90)

    def ask(user=None):
        config = load_config(str(cluster.kubeconfig))
        content = replace(config, user=user or config.user).as_kubeconfig("user", "user")
        (tmp_path / "kubeconfig").write_text(yamlio.dump(content))
        command = [sys.executable, "-m", "kubewright", "why", "memcached/cache", "-n", kube.namespace]
        command.append("--kubeconfig=kubeconfig")
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120, check=False)

    return ask


def let_reach_the_manager(cluster, kube, subject):
    role = {"apiGroup": RBAC, "kind": "Role", "name": "kubewright-why"}
    cluster.system.create(
        Kind(f"{RBAC}/v1", "RoleBinding").new(kube.namespace, roleRef=role, subjects=[subject])
    )


def test_a_memcached_that_waits_for_a_secret_is_explained_to_its_readers_only(cluster, kube, why):
    leader = cluster.system.get("Lease", "kubewright-leader")["spec"]["holderIdentity"].partition("_")[0]
    done = why()
    print(done.stdout)
    assert (done.returncode, done.stderr) == (0, "")
    for words in (
        "is waiting",
        "missing  Secret cache-tls",
        "trigger: Memcached cache created",
        f"pod {SYSTEM}/{leader}",
    ):
        assert words in done.stdout

    kube.create(Kind("v1", "ServiceAccount").new("ann"))
    ann = {"token": cluster.kubectl("create", "token", "ann", "-n", kube.namespace).strip()}
    refused = why(ann)
    assert (refused.returncode, refused.stdout) == (1, "") and "refused" in refused.stderr
    grant(kube, account(kube, "ann"), READ)
    limited = why(ann).stdout
    assert "cache-tls" in limited and "you need the Role kubewright-why" in limited
    let_reach_the_manager(cluster, kube, account(kube, "ann"))
    eventually(lambda: "missing  Secret cache-tls" in why(ann).stdout, 60)
    for binding in kube.list("RoleBinding"):
        if binding["subjects"][0]["kind"] == "User":
            kube.delete("RoleBinding", binding["metadata"]["name"])
    eventually(lambda: "refused" in why(ann).stderr, 60)

    issued = issue(["cache"])
    kube.create(
        secret(
            "cache-tls", {"tls.crt": issued.certificate, "tls.key": issued.key, "ca.crt": issued.authority}
        )
    )
    screen = eventually(lambda: "ImagePull" in (text := why().stdout) and text, 120)
    print(screen)
    assert "Pod cache-0" in screen and "trigger: Secret cache-tls created" in screen


def test_a_reader_with_a_client_certificate(cluster, kube, why):
    if not cluster.clients:
        pytest.skip("only our own node lets us issue client certificates")
    readers = {"kind": "Group", "name": "readers"}
    grant(kube, readers, READ)
    let_reach_the_manager(cluster, kube, readers)
    eventually(lambda: "missing  Secret cache-tls" in why(cluster.clients.user("bob", "readers")).stdout, 60)
