"""What webhooks and conversions do for a migration, in memory."""

import pytest

from kubewright import Absent, Conversion, Model, Resource
from kubewright.admission.bookkeeping import MIGRATOR, is_bookkeeping
from kubewright.admission.conversion import Converter, fields_without_a_place

OWNER = {"apiVersion": "example.com/v1", "kind": "Timer", "name": "a", "uid": "1"}


def update(value=1, manager=MIGRATOR, **owner):
    old = {"metadata": {"ownerReferences": [OWNER]}, "spec": {"value": 1}}
    new = {"metadata": {"ownerReferences": [OWNER | owner]}, "spec": {"value": value}}
    return {"oldObject": old, "object": new, "options": {"fieldManager": manager}}


def test_a_migration_is_not_reviewed():
    assert is_bookkeeping(update())
    assert is_bookkeeping(update(apiVersion="example.com/v2"))


@pytest.mark.parametrize(
    "change",
    [
        {"value": 2},
        {"value": True},
        {"uid": "2"},
        {"apiVersion": "example.org/v1"},
        {"apiVersion": "example.com/v2", "manager": "kubectl"},
    ],
)
def test_an_edit_is_reviewed(change):
    assert not is_bookkeeping(update(**change))


def test_a_value_without_a_place_is_found_beyond_the_hub():
    class Coloured(Model):
        colour: str | None = None

    class Plain(Model):
        pass

    class V1(Resource[Coloured, Absent], api_version="example.com/v1", kind="Timer"):
        pass

    class V2(Resource[Plain, Absent], api_version="example.com/v2", kind="Timer"):
        pass

    class V3(Resource[Plain, Absent], api_version="example.com/v3", kind="Timer"):
        pass

    class Older(Conversion[V1, V2]):
        pass

    class Newer(Conversion[V3, V2]):
        pass

    red = {"apiVersion": "example.com/v1", "kind": "Timer", "metadata": {}, "spec": {"colour": "red"}}
    converted = Converter([Older(), Newer()]).convert(red, "example.com/v3")
    assert fields_without_a_place(converted, "v1") == ["spec.colour"]
    assert fields_without_a_place(converted, "v2") == []
