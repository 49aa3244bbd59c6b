import re

import pytest
from hypothesis import given, strategies

from apis.rabbitmq.v1beta1.rules import check_pattern
from tests.kinds.rabbitmq.helpers import EVERYTHING, policy, rabbitmq, set_finalizers, user, vhost
from tests.support import fields, refusal, secret

HOSTILE = ["a@b", "a/b", "100%", "a b", 'a"b', "a'b", "a\nb", "ab\n", ".."]


def refused_edit(kube, kind, name, /, **spec):
    return fields(refusal(kube.patch, kind, name, {"spec": spec}))


def test_a_cluster_gets_its_defaults(kube, monkeypatch):
    monkeypatch.setenv("RELATED_IMAGE_RABBITMQ_IMAGE_URL_DEFAULT", "example.com/rabbitmq:1")
    tls = {"secretName": "c", "disableNonTLSListeners": False}
    given = rabbitmq(queueType="Mirrored", targetVersion="4.2", terminationGracePeriodSeconds=604800, tls=tls)
    spec = kube.create(given)["spec"]
    assert spec["containerImage"] == "example.com/rabbitmq:1"
    assert (spec["queueType"], spec["terminationGracePeriodSeconds"]) == ("Quorum", 60)
    assert spec["tls"] == {"secretName": "c", "caSecretName": "c", "disableNonTLSListeners": True}

    kube.create(rabbitmq("old", queueType="Mirrored", targetVersion="3.10"))
    assert kube.patch("RabbitMq", "old", {"spec": {"queueType": None}})["spec"]["queueType"] == "Mirrored"
    kube.create(rabbitmq("a" * 46, queueType="Mirrored"))
    assert [warning.split()[0] for warning in kube.warnings] == ["metadata.name", "spec.queueType:"]


def test_all_faults_of_a_cluster_are_reported_together(kube):
    spec = {"topologyRef": {"namespace": "other"}, "rabbitmq": {"additionalPlugins": ["fine", "Variable"]}}
    assert fields(refusal(kube.create, rabbitmq("with.dot", **spec))) == [
        "metadata.name[with.dot]",
        "spec.topologyRef.namespace",
        "spec.rabbitmq.additionalPlugins[1]",
    ]
    injected = rabbitmq(rabbitmq={"additionalPlugins": ["a].\n[b"]})
    assert fields(refusal(kube.create, injected)) == ["spec.rabbitmq.additionalPlugins[0]"]


def test_a_cluster_cannot_shrink_go_back_or_need_a_wipe(kube):
    kube.create(rabbitmq(replicas=3, queueType="Mirrored", targetVersion="3.10"))
    kube.patch(
        "RabbitMq", "rabbitmq", {"status": {"currentVersion": "3.10", "queueType": "Mirrored"}}, status=True
    )
    assert refused_edit(kube, "RabbitMq", "rabbitmq", replicas=1) == ["spec.replicas"]
    assert refused_edit(kube, "RabbitMq", "rabbitmq", queueType="Quorum") == ["spec.queueType"]
    error = refusal(kube.patch, "RabbitMq", "rabbitmq", {"spec": {"targetVersion": "3.9"}})
    assert "spec.targetVersion: Invalid value: version downgrades are not supported (current: 3.10)" in str(
        error
    )
    error = refusal(kube.patch, "RabbitMq", "rabbitmq", {"spec": {"targetVersion": "4.2"}})
    assert fields(error) == ["spec.targetVersion", "spec.queueType"]
    assert "storage to be wiped" in str(error)
    kube.patch(
        "RabbitMq", "rabbitmq", {"spec": {"targetVersion": "3.10.8", "persistence": {"storage": "1Ti"}}}
    )
    assert kube.warnings[0].startswith("spec.persistence")


def test_a_stateful_set_override_is_decoded_strictly(kube):
    def with_container(**container):
        return {"spec": {"template": {"spec": {"containers": [container]}}}}

    for bad in (
        {"spec": {"bogus": 1}},
        {"status": {}},
        {"spec": {"replicas": "five"}},
        with_container(name="a", bogus=1),
        with_container(name="a", working_dir="/"),
    ):
        error = refusal(kube.create, rabbitmq(override={"statefulSet": bad}))
        assert fields(error) == ["spec.override"]
        assert "invalid spec override" in str(error)
    kube.create(rabbitmq(override={"statefulSet": with_container(resources={"limits": {"cpu": 1}})}))
    assert "spec.override.statefulset" in kube.warnings[0]


def test_names_that_a_url_or_a_file_could_misread_are_refused(kube):
    for name in HOSTILE:
        assert fields(refusal(kube.create, vhost("v", name=name))) == ["spec.name"]
        assert fields(refusal(kube.create, policy("p", name=name))) == ["spec.name"]
        assert fields(refusal(kube.create, user("u", username=name))) == ["spec.username"]


def test_vhosts_and_policies(kube):
    assert kube.create(vhost("v"))["spec"]["name"] == "/"
    assert refused_edit(kube, "RabbitMQVhost", "v", name="other") == ["spec.name"]
    assert fields(refusal(kube.create, policy("p", pattern="["))) == ["spec.pattern"]
    spec = kube.create(policy("p", pattern=r"^(?!amq\.)", vhostRef="absent"))["spec"]
    assert (spec["name"], spec["priority"], spec["applyTo"]) == ("p", 0, "all")
    assert refused_edit(kube, "RabbitMQPolicy", "p", name="other") == ["spec.name"]
    assert refused_edit(kube, "RabbitMQPolicy", "p", pattern="(") == ["spec.pattern"]
    for kind, name in (("RabbitMQVhost", "v"), ("RabbitMQPolicy", "p")):
        assert refused_edit(kube, kind, name, rabbitmqClusterName="x", name="y") == [
            "spec.rabbitmqClusterName"
        ]


def test_users(kube):
    kube.create(vhost("v", name="v"))
    kube.create(secret("rabbitmq-default-user", {"username": "admin"}))
    spec = kube.create(user("bob", vhostRef="v"))["spec"]
    assert (spec["username"], spec["permissions"]) == ("bob", EVERYTHING)
    assert kube.create(user("bob2", username="bob", permissions={"write": ""}))["spec"]["permissions"] == (
        EVERYTHING | {"write": ""}
    )
    for field, spec in [
        ("username", {"username": "bob", "vhostRef": "v"}),
        ("username", {"username": "a" * 40}),
        ("username", {"username": "admin"}),
        ("vhostRef", {"vhostRef": "absent"}),
        ("permissions.read", {"permissions": {"read": "*"}}),
        ("secret", {"secret": "absent"}),
        ("secret", {"secret": "rabbitmq-user-new"}),
        ("credentialSelectors.password", {"secret": "rabbitmq-default-user"}),
    ]:
        assert fields(refusal(kube.create, user("new", **spec))) == [f"spec.{field}"]
    assert refused_edit(kube, "RabbitMQUser", "bob", username="rob") == ["spec.username"]
    assert refused_edit(kube, "RabbitMQUser", "bob", rabbitmqClusterName="x") == ["spec.rabbitmqClusterName"]
    set_finalizers(kube, "RabbitMQUser", "bob", add=["turl.openstack.org/t-t"])
    assert refused_edit(kube, "RabbitMQUser", "bob", permissions={"read": "a"}) == ["spec.permissions"]
    kube.delete("RabbitMQUser", "bob")
    assert refused_edit(kube, "RabbitMQUser", "bob", vhostRef=None) == ["spec.vhostRef"]


def test_a_supplied_secret_names_the_user_and_may_go_first(kube):
    kube.create(secret("own", {"login": "carol", "password": "secret"}))
    made = kube.create(user("u", secret="own", username="ignored", credentialSelectors={"username": "login"}))
    assert made["spec"]["username"] == "carol"
    kube.delete("Secret", "own")
    set_finalizers(kube, "RabbitMQUser", "u", add=["example.com/hold"])
    kube.delete("RabbitMQUser", "u")
    set_finalizers(kube, "RabbitMQUser", "u", remove=["example.com/hold"])
    kube.wait_gone("RabbitMQUser", "u")


@pytest.mark.parametrize(
    "pattern", ["", r"\pL+\z", r"\Q[(\E", "a(?i)b", "[[:alpha:]]", r"[\w-.]", "[]()]", "a*?"]
)
def test_patterns_of_the_brokers_dialect_pass(pattern):
    assert check_pattern(pattern) is None


@pytest.mark.parametrize("pattern", ["[", "[]", "(a", "a)", "*a", "a|+", "a\\"])
def test_broken_patterns_do_not(pattern):
    assert "not a regular expression" in check_pattern(pattern)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@given(strategies.text("ab[]()|*+?\\^$.-", max_size=8))
def test_no_pattern_that_python_compiles_is_refused(pattern):
    try:
        re.compile(pattern)
    except re.error:
        return
    assert check_pattern(pattern) is None
