"""What the API server makes of NFSProvisioners and their children. No controller runs."""

import json

from controllers.common.kinds import SCC
from controllers.nfsprovisioner.nfsprovisioner import NFSProvisionerController
from kubewright.testing import run_pass
from tests.in_memory import assert_accepted
from tests.kinds.nfsprovisioner.support import (
    CLASS,
    claim,
    nfs,
)
from tests.support import shared


def test_defaults_are_never_stored(kube):
    assert kube.create(nfs())["spec"] == {}


async def test_the_children_are_accepted_for_each_source_of_storage(kube):
    for obj in (nfs(), nfs(hostPathDir="/srv/nfs"), nfs(pvc="data"), nfs(scForNFSPvc="a", storageSize="1G")):
        result = await run_pass(NFSProvisionerController, obj, given=[claim("data")], unserved=[SCC])
        assert result.find(CLASS, "nfs"), result.outcome
        assert_accepted(kube, result.children)


def test_kubectl_takes_the_upstream_samples_but_for_their_unknown_field(cluster, kube):
    for file in sorted(shared("reference/samples/nfs").iterdir()):
        result = cluster.kubectl("apply", "-n", kube.namespace, "-f", file)
        if file.name.startswith("nfs"):
            assert "pullPolicy" in result.stderr
            result = cluster.kubectl(
                "create", "-n", kube.namespace, "-f", file, "--validate=false", "-o", "json"
            )
            assert (
                json.loads(result.stdout)["spec"]["nfsImageConfiguration"]["imagePullPolicy"]
                == "IfNotPresent"
            )
        assert result.returncode == 0, result.stderr
        assert cluster.kubectl("delete", "-n", kube.namespace, "-f", file).returncode == 0
