from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

import kubewright as kw
from kubewright.codegen.crd import build_crds
from kubewright.codegen.schema import compile_schema
from kubewright.model.errors import InputError
from kubewright.project.registry import Project, Registration
from tests.support import fields, refusal


class Port(kw.KebabModel):
    port_name: str
    target: kw.IntOrString = 80


class Tuning(kw.SnakeModel):
    max_age: kw.Duration = timedelta(minutes=90)


class PoolSpec(kw.Model, markers=[kw.Rule("self.replicas <= self.maxReplicas", "too many")]):
    replicas: kw.Int32 = Field(default=1, ge=0)
    """How many."""
    max_replicas: int = Field(default=5, lt=10)
    tier: Literal["gold"] | None = None
    storage: kw.Quantity = kw.Quantity("1Gi")
    ports: Annotated[list[Port], kw.ListMap("port-name")] = kw.omitempty(list)
    tuning: Tuning = Tuning()
    cleared: Annotated[str | None, kw.Nullable] = None
    free: kw.Json | None = None


class PoolStatus(kw.Model):
    replicas: int = 0


class Pool(
    kw.Resource[PoolSpec, PoolStatus],
    api_version="models.kubewright.io/v1",
    short_names=["pl"],
    columns=[kw.Column("Wanted", ".spec.replicas", "integer")],
    scale=kw.Scale(),
    labels={"team": "a"},
):
    pass


def test_the_server_enforces_what_the_model_says(cluster, kube, install_crd):
    (crd,) = build_crds(
        Project("pools", Path(), [Registration(kw.kind_of(Pool), Pool)]), cluster.client_config()
    )
    install_crd(crd)
    spec = {"ports": [{"port-name": "a"}], "cleared": None, "free": {"any": {"thing": 1}}}
    stored = kube.create(kw.kind_of(Pool).new("p", spec=spec))
    assert stored["spec"] == spec | {
        "replicas": 1,
        "maxReplicas": 5,
        "storage": "1Gi",
        "ports": [{"port-name": "a", "target": 80}],
        "tuning": {"max_age": "1h30m0s"},
    }
    pool = Pool.from_json(stored)
    assert (pool.spec.storage, pool.spec.tuning.max_age) == (kw.Quantity("1024Mi"), timedelta(hours=1.5))
    assert pool.to_json()["spec"] == stored["spec"]

    for bad, path in (
        ({"maxReplicas": 10}, "spec.maxReplicas"),
        ({"tier": "tin"}, "spec.tier"),
        ({"storage": "lots"}, "spec.storage"),
        ({"ports": [{"port-name": "a"}] * 2}, "spec.ports[1]"),
        ({"replicas": 6}, "spec"),
    ):
        assert path in fields(refusal(kube.patch, Pool, "p", {"spec": bad}))
    assert cluster.kubectl("scale", "-n", kube.namespace, "pl/p", "--replicas=3").returncode == 0
    assert cluster.kubectl("get", "-n", kube.namespace, "pl").stdout.split() == ["NAME", "WANTED", "p", "3"]
    assert "How many." in str(crd) and crd["metadata"]["labels"] == {"team": "a"}


class Foreign(BaseModel):
    pass


class Unfit(kw.Model):
    union: str | bool
    pair: tuple[int, int]
    keyed: dict[int, str]
    ahead: Annotated[str, kw.Schema(pattern="(?=a)")]
    listed: Annotated[list[Port], kw.ListMap("portName")]
    foreign: Foreign
    itself: "Unfit | None" = None


def test_a_model_that_cannot_be_a_crd_names_each_field_and_reason():
    class Broken(kw.Resource[Unfit], api_version="example.com/v1"):
        pass

    with pytest.raises(InputError) as caught:
        compile_schema(Broken)
    found = dict(line.split(": ", 1) for line in str(caught.value).splitlines())
    reasons = [
        "only union",
        "no type for tuple",
        "plain str",
        "lookahead",
        "wire name",
        "kubewright.Model",
        "contains itself",
    ]
    for name, reason in zip(Unfit.model_fields, reasons, strict=True):
        assert reason in found[f"Broken.spec.{name}"]


def test_assigning_a_misspelt_field_fails():
    with pytest.raises(AttributeError, match="no field 'replica'"):
        PoolSpec().replica = 2
