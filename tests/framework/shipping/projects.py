"""A small project with every sort of thing that a deployment must name."""

from pathlib import Path

from pydantic import Field

from kubewright import Controller, Conversion, Kind, Model, Resource, Webhook, kind_of
from kubewright.project.registry import Hook, Project, Registration
from tests.framework.core.test_settings import SHOP

POD = Kind("v1", "Pod")
CRATES = "crates.shop.example.com"


class CrateSpec(Model):
    label: str = "{{ .Values.x }} {{{"
    """Such as {{ name }}."""
    serial: int = Field(default=2**53 + 1)


class Crate(Resource[CrateSpec, Model], api_version="shop.example.com/v2"):
    pass


class OldCrate(Resource[CrateSpec, Model], api_version="shop.example.com/v1", kind="Crate"):
    pass


class Packer(Controller[Crate]):
    async def reconcile(self, obj, ctx):
        pass


class Inspector(Webhook[Crate]):
    pass


class Doorman(Webhook):
    kind = POD


class Repacker(Conversion[OldCrate, Crate]):
    pass


def shop(*versions, settings=()):
    """With `v1`, `v2` or both; the latter is stored if it is there."""
    versions = versions or ("v1", "v2")
    entries = [Registration(POD, hooks=[Hook(Doorman, mutating=True)])]
    if "v1" in versions:
        entries.append(Registration(kind_of(OldCrate), OldCrate))
    if "v2" in versions:
        conversions = [Repacker] if "v1" in versions else []
        hooks = [Hook(Inspector, mutating=False)]
        entries.append(Registration(kind_of(Crate), Crate, {"crate": Packer}, hooks, conversions))
    return Project("shop", Path("/nonexistent"), entries, settings=list(settings))


def shop_with_settings():
    return shop(settings=SHOP)
