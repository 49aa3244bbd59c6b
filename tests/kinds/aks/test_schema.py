"""What the API server takes. No controller runs here, so nothing is sent anywhere."""

import pytest

from tests.kinds.aks.support import (
    KIND,
    NETWORK,
    imported,
)
from tests.support import fields, reference_objects, refusal

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIA== me"


def test_nulls_are_taken_and_a_setting_without_effect_draws_a_warning(kube, azure):
    kube.create(imported(azure, userAssignedIdentity="/id", tags={"a": None}, authorizedIpRanges=[None]))
    assert kube.warnings == ["spec.userAssignedIdentity has no effect without managedIdentity"]
    kube.patch(KIND, "demo", {"status": {"phase": "active"}}, status=True)
    kube.patch(KIND, "demo", {"spec": {"dnsPrefix": "one"}})


@pytest.mark.parametrize(
    ("file", "faults", "repair"),
    [
        ("create-example", ["azureCredentialSecret", "sshPublicKey"], {"sshPublicKey": KEY}),
        (
            "create-example-udr",
            ["azureCredentialSecret", "sshPublicKey", "outboundType"],
            {"sshPublicKey": KEY} | NETWORK,
        ),
        ("import-example", ["azureCredentialSecret"], {}),
        ("basic-cluster", ["resourceGroup"], {"resourceGroup": "rg1"}),
    ],
)
def test_upstreams_samples_pass_once_their_placeholders_are_filled(kube, file, faults, repair):
    (config,) = reference_objects(f"samples/aks/{file}.yaml")
    config["metadata"].setdefault("name", "basic")
    options = {"dryRun": "All", "fieldValidation": "Strict"}
    assert fields(refusal(kube.create, config, **options)) == [f"spec.{field}" for field in faults]
    config["spec"] |= repair | {"azureCredentialSecret": "az"}
    assert kube.create(config, **options)["spec"] == config["spec"]
