import pytest
from kubewright.testing import condition

from dev.provider import TOKEN

KIND = "Website.web.example.com/v1"
EDIT = {"spec": {"host": "news.example.com", "replicas": 1}}


def test_the_record_follows_the_website(kube, manager, sample, provider, namespace):
    kube.create(sample("Secret"))
    made = kube.create(sample(KIND))
    address = kube.wait(KIND, "blog")["status"]["address"]
    record = {"host": f"blog.{namespace}.example.com", "target": address, "ttl": 300}
    assert provider.records == {f"{namespace}.blog": record}
    manager.assert_stable(made)

    kube.delete("Secret", "dns-token", wait=False)  # it stays for as long as the record needs it
    kube.delete(KIND, "blog", wait=True)
    assert provider.records == {}
    kube.wait_gone("Secret", "dns-token")


def test_a_plan_names_the_record_and_leaves_it_alone(kube, manager, sample, provider, namespace):
    def effects(plan):
        return [each["action"] for each in plan["effects"] if f"record {namespace}.blog" in each["what"]]

    kube.create(sample("Secret"))
    made = kube.create(sample(KIND))
    kube.wait(KIND, "blog")
    before = provider.records.copy()
    assert effects(manager.plan(namespace, apply=[sample(KIND) | {"spec": made["spec"] | EDIT["spec"]}])) == [
        "update"
    ]
    assert effects(manager.plan(namespace, delete=[made])) == ["delete"]
    assert provider.records == before

    assert effects(manager.assert_planned(made, EDIT)) == ["update"]
    assert provider.records[f"{namespace}.blog"]["host"] == "news.example.com"
    assert effects(manager.assert_planned(made, delete=True)) == ["delete"]
    assert provider.records == {}


def test_a_wrong_token_is_reported_until_it_is_corrected(kube, manager, sample):
    kube.create(sample("Secret") | {"stringData": {"token": "expired"}})
    kube.create(sample(KIND))
    kube.wait(KIND, "blog", lambda obj: condition(obj, "Published")["reason"] == "ProviderRefused")
    kube.patch("Secret", "dns-token", {"stringData": {"token": TOKEN}})
    kube.wait(KIND, "blog")


def test_a_website_that_never_had_a_token_can_be_deleted(kube, manager, sample):
    kube.create(sample(KIND))
    kube.wait(KIND, "blog", lambda obj: condition(obj, "Published")["status"] == "False")
    kube.delete(KIND, "blog", wait=True)


@pytest.fixture
def records(provider):
    def in_namespace(namespace):
        return [record for key, record in provider.records.copy().items() if key.startswith(f"{namespace}.")]

    return in_namespace


def test_a_crash_at_any_write_changes_nothing(sweep, sample, records):
    sweep(sample(KIND), given=[sample("Secret")], edit=EDIT, outside=records)


def test_restores_and_deletions_lose_nothing(life_cycle, sample, records):
    life_cycle(sample(KIND), given=[sample("Secret")], edit=EDIT, outside=records)
