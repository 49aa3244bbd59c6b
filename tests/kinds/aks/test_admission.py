"""What the webhook refuses, and what a spec asks of Azure, in memory. Nothing is sent anywhere."""

import pytest

from apis.aks import settings
from apis.aks.v1 import rules
from apis.aks.v1.aksclusterconfig import AKSClusterConfig
from controllers.aks import bodies
from controllers.aks.arm import Credential
from kubewright import FieldErrors
from kubewright.testing import admit
from tests.kinds.aks.support import (
    NETWORK,
    SYSTEM,
    created,
    imported,
    pool,
)
from webhooks.aks.aksclusterconfig import AKSClusterConfigWebhook


async def faults(config, **options):
    result = await admit(AKSClusterConfigWebhook, config, **options)
    assert result.code == 422, result
    return result.fields


async def admitted(config, **options):
    result = await admit(AKSClusterConfigWebhook, config, **options)
    assert result.allowed, result.message
    return result


def edited(config, **spec):
    return config | {"spec": config["spec"] | spec}


async def test_one_refusal_names_every_field(azure):
    spec = {"serviceCidr": "10.0.0.0/16", "dnsServiceIp": "10.0.0.1", "networkPolicy": "azure"}
    named = await faults(created(azure, nodePools=[SYSTEM, pool("Workers")], **spec))
    assert sorted(named) == ["spec.dnsServiceIp", "spec.networkPolicy", "spec.nodePools[1].name"]


async def test_an_unlisted_address_namespace_or_twin_is_refused(azure, monkeypatch):
    assert await faults(created(azure, authBaseUrl="https://127.0.0.1:1")) == ["spec.authBaseUrl"]
    borrowed = created(azure, azureCredentialSecret="cattle-global-data:az")
    assert await faults(borrowed) == ["spec.azureCredentialSecret"]
    monkeypatch.setenv("AKS_CREDENTIAL_NAMESPACES", "other,cattle-global-data")
    await admitted(borrowed)
    assert await faults(imported(azure, "twin", clusterName="C1"), given=[borrowed]) == ["spec.clusterName"]


async def test_fixed_fields_are_fixed_once_work_has_begun(azure):
    await admitted(created(azure), old=created(azure, resourceGroup="typo"))
    begun = created(azure) | {"status": {"phase": "active"}}
    for change, field in (
        ({"kubernetesVersion": "1.31.1"}, "kubernetesVersion"),
        ({"kubernetesVersion": "1.28.9"}, "kubernetesVersion"),
        ({"imported": True}, "imported"),
        ({"outboundType": "managedNATGateway"}, "outboundType"),
        ({"nodePools": [SYSTEM | {"vmSize": "bigger"}]}, "nodePools[0].vmSize"),
    ):
        assert await faults(edited(begun, **change), old=begun) == [f"spec.{field}"]
    await admitted(edited(begun, kubernetesVersion="1.30", podCidr="", privateCluster=False), old=begun)


async def test_an_import_may_fill_in_what_was_unset(azure):
    begun = imported(azure, userAssignedIdentity="/id") | {"status": {"phase": "active"}}
    filled = (await admitted(edited(begun, dnsPrefix="one"), old=begun)).obj
    assert await faults(edited(filled, dnsPrefix="two"), old=filled) == ["spec.dnsPrefix"]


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
