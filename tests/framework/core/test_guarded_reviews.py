"""Whatever a webhook or a conversion raises or hands back, the API server gets a well-formed answer."""

import asyncio
import sys
import threading
from http import HTTPStatus

import orjson
import pytest
from pydantic import field_validator

from kubewright import Conversion, Denied, Model, Resource, Webhook, kind_of
from kubewright.admission.conversion import Converter
from kubewright.testing import admit
from tests.framework.core.test_admission import post, review_of
from tests.framework.core.test_conversion import New, Old
from tests.framework.widgets import Mirror, Widget, widget
from tests.support import refusal

SURROGATE = "a\ud800b"


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError("no text")

    __repr__ = __str__


class UnprintableDenial(Denied):
    def __init__(self):
        pass

    def __str__(self):
        sys.exit(1)


RAISED = {
    "exit": (SystemExit(3), "SystemExit: 3"),
    "interrupt": (KeyboardInterrupt(), "KeyboardInterrupt"),
    "cancelled": (asyncio.CancelledError(), "cancelled"),
    "generator-exit": (GeneratorExit(), "GeneratorExit"),
    "base-group": (BaseExceptionGroup("several", [SystemExit(3)]), "several"),
    "unprintable": (Unprintable(), "cannot be shown"),
    "surrogate": (ValueError(SURROGATE), "a\\ud800b"),
    "huge-number": (ValueError(10**5000), "cannot be shown"),
}


def raising(error):
    async def fail(obj, review):
        raise error

    return fail


def doing(action):
    async def act(obj, review):
        action(obj, review)

    return act


async def exit_in_a_task(obj, review):
    await asyncio.create_task(raising(SystemExit(3))(obj, review))


async def exit_in_a_thread(obj, review):
    await asyncio.to_thread(sys.exit, 3)


async def deny_in_a_group(obj, review):
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(raising(Denied("not today", code=409))(obj, review))


# What the webhook does; the code and part of the message that its caller gets.
MISDEEDS = {name: (raising(error), 500, text) for name, (error, text) in RAISED.items()} | {
    "task": (exit_in_a_task, 500, "SystemExit: 3"),
    "thread": (exit_in_a_thread, 500, "SystemExit: 3"),
    "group": (raising(ExceptionGroup("two", [Denied("no"), KeyError("bug")])), 500, "KeyError: 'bug'"),
    "denied-in-a-group": (deny_in_a_group, 409, "not today"),
    "denied-surrogate": (raising(Denied(SURROGATE)), 403, "a\\ud800b"),
    "denied-unprintable": (raising(UnprintableDenial()), 403, "cannot be shown"),
    "code-text": (raising(Denied("no", code="409")), 403, "no"),
    "code-list": (raising(Denied("no", code=[])), 403, "no"),
    "code-huge": (raising(Denied("no", code=10**30)), 403, "no"),
    "code-success": (raising(Denied("no", code=200)), 403, "no"),
    "code-enum": (raising(Denied("no", code=HTTPStatus.CONFLICT)), 409, "no"),
    "cause-surrogate": (doing(lambda _, review: review.invalid(SURROGATE, SURROGATE)), 422, "a\\ud800b"),
    "cause-objects": (doing(lambda _, review: review.invalid(7, Unprintable())), 422, "7: Invalid value"),
    "causes-replaced": (doing(lambda _, review: review.causes.append("text")), 500, "AttributeError"),
    "warnings-replaced": (doing(lambda _, review: setattr(review, "warnings", 7)), 500, "TypeError"),
    "value-object": (doing(lambda obj, _: obj.spec.children.append(object())), 500, "Error"),
    "value-surrogate": (doing(lambda obj, _: obj.spec.children.append(SURROGATE)), 500, "Error"),
    "value-huge": (doing(lambda obj, _: setattr(obj.spec, "size", 10**30)), 500, "Error"),
    "value-cycle": (doing(lambda obj, _: obj.spec.children.append(obj.spec.children)), 500, "Error"),
}


class Misbehaving(Webhook[Widget]):
    async def default(self, obj, old, review):
        if obj.name in MISDEEDS:
            await MISDEEDS[obj.name][0](obj, review)
        for warning in (SURROGATE, 7, Unprintable()):
            review.warn(warning)


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
@pytest.mark.parametrize("name", [name for name in MISDEEDS if name != "task"])
async def test_a_misdeed_is_a_refusal(name):
    _, code, text = MISDEEDS[name]
    result = await admit(Misbehaving, widget(name))
    assert (result.allowed, result.code) == (False, code)
    assert text in result.message
    assert all(isinstance(each, str) for each in orjson.loads(orjson.dumps(result.fields + result.warnings)))


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
def test_the_server_understands_each_refusal_and_the_manager_lives(kube, start_manager):
    start_manager(Misbehaving, Mirror)
    for name, (_, code, text) in MISDEEDS.items():
        error = refusal(kube.create, widget(name))
        assert error.code == code and "denied the request" in str(error) and text in str(error), name
    kube.create(widget())
    assert len(kube.warnings) == 3 and "7" in kube.warnings
    kube.wait("Widget", "w")


class TouchySpec(Model):
    mode: str = ""

    @field_validator("mode")
    @classmethod
    def check(cls, mode):
        if mode in RAISED:
            raise RAISED[mode][0]
        return mode


class Touchy(Resource[TouchySpec], api_version="touchy.kubewright.io/v1"):
    pass


@pytest.mark.parametrize("name", RAISED)
async def test_a_validator_that_raises_is_a_refusal(name):
    class Plain(Webhook[Touchy]):
        pass

    result = await admit(Plain, kind_of(Touchy).new("t", spec={"mode": name}))
    assert not result.allowed and result.code in (422, 500)
    assert orjson.dumps(result.message)


@pytest.mark.parametrize("way", ["awaits", "thread", "catches"])
def test_a_review_that_hangs_is_ended_at_its_timeout(kube, start_manager, way):
    release = threading.Event()

    class Hanging(Webhook[Widget]):
        timeout = 1

        async def validate(self, obj, old, review):
            try:
                await (asyncio.to_thread(release.wait, 30) if way == "thread" else asyncio.sleep(10))
            except asyncio.CancelledError:
                if way != "catches":
                    raise

    response = post(start_manager(Hanging), review_of(widget())).json()["response"]
    release.set()
    assert not response["allowed"] and "did not finish in 1 s" in response["status"]["message"]


def test_a_review_that_hangs_is_left_to_the_failure_policy(kube, start_manager):
    cancelled = threading.Event()

    class Optional(Webhook[Widget]):
        timeout, failure_policy = 1, "Ignore"

        async def validate(self, obj, old, review):
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.set()

    start_manager(Optional)
    kube.create(widget())
    assert cancelled.wait(10)


def throw(error):
    def fail(old):
        raise error

    return fail


BAD_CONVERSIONS = {name: throw(error) for name, (error, _) in RAISED.items()} | {
    "value-object": lambda old: setattr(old.spec, "common", object()),
    "value-surrogate": lambda old: setattr(old.spec, "common", SURROGATE),
    "value-huge": lambda old: setattr(old.spec, "minutes", 10**30),
    "label-surrogate": lambda old: setattr(old.metadata, "labels", {"a": SURROGATE}),
}


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
@pytest.mark.parametrize("name", BAD_CONVERSIONS)
async def test_a_conversions_misdeed_is_a_failure(name):
    class Bad(Conversion[Old, New]):
        def from_hub(self, new, old):
            BAD_CONVERSIONS[name](old)

    timer = kind_of(New).new("t", spec={})
    request = {"uid": "u", "objects": [timer], "desiredAPIVersion": kind_of(Old).api_version}
    reply = await Converter([Bad()]).review({"request": request})
    result = orjson.loads(orjson.dumps(reply))["response"]["result"]
    assert result["status"] == "Failure" and result["message"]


def test_match_conditions_spare_a_finalizer_write_its_review(kube, start_manager):
    # A set, since the API server asks again when it first tried a patch on a stale copy from its cache.
    reviewed = set()

    def sizes(obj, old):
        return (old.spec.size if old else None, obj.spec.size)

    class OnlySpecs(Webhook[Widget]):
        match_conditions = {"spec-changes": "request.operation != 'UPDATE' || object.spec != oldObject.spec"}

        async def default(self, obj, old, review):
            reviewed.add(("default", *sizes(obj, old)))

        async def validate(self, obj, old, review):
            reviewed.add(("validate", *sizes(obj, old)))

    start_manager(OnlySpecs)
    kube.create(widget(size=1))
    assert reviewed == {("default", None, 1), ("validate", None, 1)}

    reviewed.clear()
    kube.patch("Widget", "w", {"metadata": {"finalizers": ["example.com/hold"]}})
    assert reviewed == set()

    kube.patch("Widget", "w", {"spec": {"size": 2}})
    assert reviewed == {("default", 1, 2), ("validate", 1, 2)}


@pytest.mark.parametrize(
    ("conditions", "problem"),
    [
        ("true", "must be a dict of names and CEL expressions"),
        ([{"name": "a", "expression": "true"}], "must be a dict"),
        ({"two words": "true"}, "has the name 'two words', which must consist of"),
        ({1: "true"}, "has the name 1, which must be a string"),
        ({"a": True}, "must give 'a' a CEL expression"),
        ({"a": " "}, "must give 'a' a CEL expression"),
        ({f"c{index}": "true" for index in range(65)}, "must have no more than 64"),
    ],
)
def test_bad_match_conditions_are_refused_where_they_are_declared(conditions, problem):
    with pytest.raises(TypeError, match=f"Picky.match_conditions {problem}"):

        class Picky(Webhook[Widget]):
            match_conditions = conditions


def test_an_expression_that_does_not_compile_is_refused_by_the_server(start_manager):
    class Garbled(Webhook[Widget]):
        match_conditions = {"garbled": "object.spec !="}

    assert "matchConditions[0].expression" in str(refusal(start_manager, Garbled))
