"""No controller runs here, so nothing is sent anywhere."""

import pytest

from apis.aks import settings
from apis.aks.v1 import rules
from apis.aks.v1.aksclusterconfig import AKSClusterConfig
from controllers.aks import bodies
from controllers.aks.arm import Credential
from kubewright import FieldErrors
from tests.kinds.aks.support import KIND, SYSTEM, created, imported, pool
from tests.support import fields, reference_objects, refusal

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIA== me"
NETWORK = {"networkPlugin": "azure", "virtualNetwork": "net", "subnet": "nodes"}
NETWORK |= {"serviceCidr": "10.0.0.0/16", "dnsServiceIp": "10.0.0.10"}


def test_one_refusal_names_every_field(kube, azure):
    spec = {"serviceCidr": "10.0.0.0/16", "dnsServiceIp": "10.0.0.1", "networkPolicy": "azure"}
    error = refusal(kube.create, created(azure, nodePools=[SYSTEM, pool("Workers")], **spec))
    assert sorted(fields(error)) == ["spec.dnsServiceIp", "spec.networkPolicy", "spec.nodePools[1].name"]


def test_an_unlisted_address_namespace_or_twin_is_refused(kube, azure, monkeypatch):
    assert fields(refusal(kube.create, created(azure, authBaseUrl="https://127.0.0.1:1"))) == [
        "spec.authBaseUrl"
    ]
    borrowed = created(azure, azureCredentialSecret="cattle-global-data:az")
    assert fields(refusal(kube.create, borrowed)) == ["spec.azureCredentialSecret"]
    monkeypatch.setenv("AKS_CREDENTIAL_NAMESPACES", "other,cattle-global-data")
    kube.create(borrowed)
    assert fields(refusal(kube.create, imported(azure, "twin", clusterName="C1"))) == ["spec.clusterName"]


def test_fixed_fields_are_fixed_once_work_has_begun(kube, azure):
    kube.create(created(azure, resourceGroup="typo"))
    kube.patch(KIND, "demo", {"spec": {"resourceGroup": "rg1"}})
    kube.patch(KIND, "demo", {"status": {"phase": "active"}}, status=True)
    for change, field in (
        ({"kubernetesVersion": "1.31.1"}, "kubernetesVersion"),
        ({"kubernetesVersion": "1.28.9"}, "kubernetesVersion"),
        ({"imported": True}, "imported"),
        ({"outboundType": "managedNATGateway"}, "outboundType"),
        ({"nodePools": [SYSTEM | {"vmSize": "bigger"}]}, "nodePools[0].vmSize"),
    ):
        assert fields(refusal(kube.patch, KIND, "demo", {"spec": change})) == [f"spec.{field}"]
    kube.patch(KIND, "demo", {"spec": {"kubernetesVersion": "1.30", "podCidr": "", "privateCluster": False}})


def test_an_import_may_fill_in_what_was_unset(kube, azure):
    kube.create(imported(azure, userAssignedIdentity="/id", tags={"a": None}, authorizedIpRanges=[None]))
    assert kube.warnings == ["spec.userAssignedIdentity has no effect without managedIdentity"]
    kube.patch(KIND, "demo", {"status": {"phase": "active"}}, status=True)
    kube.patch(KIND, "demo", {"spec": {"dnsPrefix": "one"}})
    assert fields(refusal(kube.patch, KIND, "demo", {"spec": {"dnsPrefix": "two"}})) == ["spec.dnsPrefix"]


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


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"clusterName": "c1-"}, "clusterName"),
        ({"resourceGroup": "rg."}, "resourceGroup"),
        ({"nodePools": [pool("work")]}, "nodePools"),
        ({"nodePools": [SYSTEM | {"count": 0}]}, "nodePools[0].count"),
        ({"nodePools": [SYSTEM | {"minCount": 1}]}, "nodePools[0].minCount"),
        (
            {"nodePools": [SYSTEM | {"enableAutoScaling": True, "minCount": 2, "maxCount": 3}]},
            "nodePools[0].count",
        ),
        ({"nodePools": [SYSTEM | {"orchestratorVersion": "1.100"}]}, "nodePools[0].orchestratorVersion"),
        ({"nodePools": [SYSTEM | {"nodeTaints": ["a=b"]}]}, "nodePools[0].nodeTaints[0]"),
        ({"nodePools": [SYSTEM, pool("win", osType="Windows")]}, "nodePools[1].osType"),
        (NETWORK | {"podCidr": "10.0.0.0/8"}, "podCidr"),
        (NETWORK | {"serviceCidr": "10.0.0.0/12"}, "serviceCidr"),
        ({"subnet": "nodes"}, "virtualNetwork"),
        ({"authorizedIpRanges": ["10.0.0.1"], "privateCluster": True}, "authorizedIpRanges"),
        ({"tags": {"a": "1", "A": "2"}}, "tags[A]"),
    ],
)
def test_azures_rules_hold(azure, spec, field):
    config = created(azure, **spec)
    config["metadata"]["namespace"] = "t"
    rules.check(AKSClusterConfig.from_json(config), errors := FieldErrors(), ())
    assert [cause.field for cause in errors.causes] == [f"spec.{field}"]


def test_addresses_are_compared_as_origins(azure):
    assert settings.choose_cloud("AzureChinaCloud", None, None).base_url.endswith(".cn")
    assert settings.choose_cloud("", "HTTPS://Management.Azure.com:443/", None).name == "AzurePublicCloud"
    assert settings.choose_cloud("", azure.url, None) is None
    near_misses = [azure.url + tail for tail in ("/x", "?x", "#", "@a.invalid", "\n")]
    assert not any(map(settings.clouds, [*near_misses, azure.url.replace("https", "http")]))


def test_the_later_fields_and_the_network_reach_the_request(azure):
    later = {"outboundType": "USERDEFINEDROUTING", "nodeResourceGroup": "nodes", "privateDnsZone": "system"}
    later |= {"privateCluster": True, "managedIdentity": True, "userAssignedIdentity": "/id"}
    more = {"resourceLocation": "chinanorth", "httpApplicationRouting": True, "resourceGroup": "g" * 60}
    spec = AKSClusterConfig.from_json(created(azure, **NETWORK | later | more)).spec
    body = bodies.cluster(spec, Credential(settings.clouds()[0], "s1", "ten", "id", "made-up"), "")
    properties = body["properties"]
    assert body["identity"] == {"type": "UserAssigned", "userAssignedIdentities": {"/id": {}}}
    assert properties["networkProfile"]["outboundType"] == "userDefinedRouting"
    assert "loadBalancerSku" not in properties["networkProfile"]
    assert (properties["nodeResourceGroup"], "addonProfiles" in properties) == ("nodes", False)
    assert properties["apiServerAccessProfile"] == {"enablePrivateCluster": True, "privateDNSZone": "system"}
    assert properties["agentPoolProfiles"][0]["vnetSubnetID"].endswith("/virtualNetworks/net/subnets/nodes")
    place, workspace = bodies.workspace(spec)
    assert (len(place.name), place.name[:47], workspace["location"]) == (63, "g" * 46 + "-", "chinaeast2")
