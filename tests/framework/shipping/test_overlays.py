"""A kustomize overlay may rename and move everything."""

import json

import pytest

from tests.framework.shipping.helm import assert_names_agree, kustomize, of_kind, one, overlay_of
from tests.framework.shipping.projects import shop, shop_with_settings

RENAMINGS = [
    {},
    {"namePrefix": "blue-"},
    {"namespace": "ops"},
    {"namePrefix": "blue-", "nameSuffix": "-2", "namespace": "ops"},
]


@pytest.mark.parametrize("base", ["default", "certmanager"])
@pytest.mark.parametrize("renaming", RENAMINGS, ids=lambda each: "+".join(each))
def test_every_name_follows(tmp_path, base, renaming):
    objects = kustomize(overlay_of(shop_with_settings(), tmp_path, [base, "prometheus"], **renaming))
    assert_names_agree(objects)
    namespace = renaming.get("namespace", "shop-system")
    assert {obj["metadata"].get("namespace", namespace) for obj in objects} == {namespace}
    (spared,) = one(objects, "MutatingWebhookConfiguration")["webhooks"][0]["namespaceSelector"][
        "matchExpressions"
    ]
    assert spared["values"] == ["kube-system", namespace]
    container = one(objects, "Deployment")["spec"]["template"]["spec"]["containers"][0]
    assert container["envFrom"] == [{"configMapRef": {"name": one(objects, "ConfigMap")["metadata"]["name"]}}]
    assert "$(SHOP" not in json.dumps(objects)


def test_an_overlay_of_an_overlay_works_and_leaves_other_workloads_alone(tmp_path):
    inner = overlay_of(shop(), tmp_path, namePrefix="blue-")
    words = ["shop-webhook-service", "blue-shop-webhook-service"]
    container = {"name": "c", "args": words, "env": [{"name": "A", "value": words[0]}]}
    other = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "other"}}
    other["spec"] = {"template": {"spec": {"containers": [container]}}}
    (outer := inner.with_name("outer")).mkdir()
    (outer / "other.json").write_text(json.dumps(other))
    (outer / "kustomization.yaml").write_text(
        "{resources: [../overlay, other.json], namePrefix: x-, namespace: ops}"
    )
    objects = kustomize(outer)
    (built,) = [each for each in of_kind(objects, "Deployment") if each["metadata"]["name"] == "x-other"]
    assert built["spec"] == other["spec"]
    assert_names_agree([each for each in objects if each is not built])


def test_the_shipped_kinds_follow_too(tmp_path, project):
    assert_names_agree(kustomize(overlay_of(project, tmp_path, **RENAMINGS[-1])))
