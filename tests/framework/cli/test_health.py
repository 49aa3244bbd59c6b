from tests.framework.cli.folder import CACHE


def test_a_scaffolded_kind_gets_its_default_status_and_its_check_with_its_controller(shop):
    def default_status():
        (crd,) = shop.objects("config/crd/bases/*")
        return crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"].get("default")

    shop.register(CACHE.replace("controller: true", "controller: false"))
    shop.ok("sync")
    assert default_status() is None
    assert shop.objects("config/argocd/*") == []

    shop.edit("PROJECT", "  controller: false\n  webhooks", "  controller: true\n  webhooks")
    shop.ok("sync")
    assert default_status() == {"observedGeneration": -1}
    (patch,) = shop.objects("config/argocd/health_patch.yaml")
    assert list(patch["data"]) == ["resource.customizations.health.cache.example.com_Cache"]

    shop.edit("apis/cache/v1/cache.py", "    conditions: Conditions = omitempty(list)\n", "")
    done = shop.run("sync")
    assert "apis/cache/v1/cache.py: Cache says kstatus=True" in done.stdout + done.stderr
    assert default_status() is None
    assert not (shop.path / "config/argocd/health_patch.yaml").exists()
