import enum
import math
import os
import subprocess
import sys
import threading
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal

import pytest
from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    Field,
    SecretStr,
    create_model,
    field_validator,
    model_validator,
)
from yarl import URL

from apis.aks.settings import AKSSettings
from apis.nfsprovisioner.settings import NFSSettings
from apis.whisk.settings import WhiskSettings
from kubewright import Duration, Quantity, Settings
from kubewright.codegen.config import manifests
from kubewright.codegen.settings import generate_settings_page
from kubewright.manager.command_line import CommandLine, check_names, print_help
from kubewright.model.errors import InputError
from kubewright.project.registry import Project, Registration
from kubewright.project.setting_fields import declaration_faults, settings_of
from kubewright.project.settings import set_process_flags
from kubewright.testing import RunningManager, run_pass
from kubewright.text.redaction import hide_everywhere
from tests.framework.widgets import CONFIG_MAP, WIDGET, controller, widget
from tests.support import ROOT


class Colour(enum.StrEnum):
    RED = "red"
    BLUE = "blue"


class Login(BaseModel):
    user: str
    password: SecretStr


class Shop(Settings):
    shop_url: str
    """Where 100% of the orders go."""
    shop_token: SecretStr | None = None
    shop_login: Login | None = None
    greeting: str = Field(default="hello", alias="SHOP_HELLO")
    hosts: list[str] = ["a", "b"]
    labels: dict[str, str] = {"x": "y"}
    poll: Duration = timedelta(seconds=90)
    storage: Quantity = Quantity("1Gi")
    colour: Colour = Colour.RED
    copies: Literal[1, 3] = 1
    tills: int = Field(default=2, ge=1)
    strict_mode: bool = False
    patience: timedelta = timedelta(seconds=5)
    proxy: Annotated[URL, BeforeValidator(URL)] = URL("http://proxy.invalid")
    budget: float = math.inf
    drawn: int = Field(default_factory=os.getpid)

    @field_validator("shop_token")
    @classmethod
    def _check_token(cls, token):
        if token and not token.get_secret_value().startswith("tok-"):
            raise ValueError(f"{token.get_secret_value()!r} lacks the prefix")
        return token

    @model_validator(mode="after")
    def _check_tills(self):
        if self.tills > 10 and self.shop_token:
            raise KeyError(self.shop_token.get_secret_value())
        return self


SHOP = settings_of(Shop)
PROJECT = Project("shop", Path(), [], settings=SHOP)


@pytest.fixture(autouse=True)
def _clean(monkeypatch):
    for setting in SHOP:
        monkeypatch.delenv(setting.variable, raising=False)
    monkeypatch.setenv("SHOP_URL", "http://shop.invalid")
    yield
    set_process_flags({})
    hide_everywhere(f"{__name__}.Shop", [])


def read(*flags):
    CommandLine(flags).apply(SHOP)
    return Shop.current()


def faults(*flags):
    with pytest.raises(InputError) as caught:
        read(*flags)
    return str(caught.value).splitlines()


def test_an_enumeration_of_numbers_is_read_from_text(monkeypatch):
    Mode = enum.Enum("Mode", {"SAFE": 1, "FAST": 2})

    class Tuning(Settings):
        tuning_mode: Mode = Mode.SAFE

    monkeypatch.setenv("TUNING_MODE", "2")
    assert Tuning.current().tuning_mode is Mode.FAST


def test_a_flag_wins_over_a_variable_and_an_empty_variable_is_unset(monkeypatch):
    for name, value in {"TILLS": "many", "SHOP_HELLO": "hi", "POLL": "", "colour": "blue"}.items():
        monkeypatch.setenv(name, value)
    shop = read("--tills", "4", "--strict-mode", "-hosts=c, d", "--copies=3", '--labels={"k": "v"}')
    assert (shop.tills, shop.greeting, shop.poll.seconds, shop.colour) == (4, "hi", 90, Colour.RED)
    assert (shop.strict_mode, shop.hosts, shop.copies, shop.labels) == (True, ["c", "d"], 3, {"k": "v"})
    shop = read("--tills=1", "--greeting=", "--patience=2m")
    assert (shop.greeting, shop.patience.seconds) == ("", 120)


def test_the_flags_reach_any_thread():
    read("--tills=7")
    seen = []
    thread = threading.Thread(target=lambda: seen.append(Shop.current().tills))
    thread.start()
    thread.join()
    assert seen == [7]


def test_all_faults_come_at_once_each_under_the_name_that_was_used(monkeypatch):
    monkeypatch.delenv("SHOP_URL")
    monkeypatch.setenv("LABELS", "{oops")
    monkeypatch.setenv("ENABLE_WEBHOOKS", "perhaps")
    assert faults("--tills=0", "--poll=soon", "--colour=green", "--colur=red") == [
        "unrecognized arguments: --colur; see --help",
        "ENABLE_WEBHOOKS=perhaps: must be true or false",
        "SHOP_URL or --shop-url: must be set",
        "LABELS: must be a valid dictionary, written as JSON",
        "--poll: must be a duration, such as 90s or 1h30m",
        "--colour: must be 'red' or 'blue'",
        "--tills: must be greater than or equal to 1",
    ]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--shop-token=zq9\u00e9\\zq9"], "--shop-token: '[redacted]' lacks the prefix"),
        (["--shop-token=zq9"], "--shop-token: '[redacted]' lacks the prefix"),
        (["--shop-token=tok-zq9", "--tills=11"], "Shop: KeyError: '[redacted]'"),
        (['--shop-login={"password": "zq9zq9"}'], "--shop-login: user: Field required"),
        (['--shop-login={"password": "zq9zq9"'], "written as JSON"),
        (["--shop-tokn=zq9"], "--shop-tokn"),
        (["--shop-tokn", "zq9"], "--shop-tokn"),
        (["--shop-token", "tok-1", "zq9"], "a value that follows no flag"),
    ],
)
def test_no_fault_shows_a_secret(flags, cause):
    text = "\n".join(faults(*flags))
    assert cause in text and "zq9" not in text


async def test_a_secret_stays_out_of_a_passes_messages(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "tok-made-up")
    token = Shop.current().shop_token.get_secret_value()  # as a controller's __init__ would

    @controller()
    async def leaky(obj, ctx):
        raise ConnectionError(f"refused {token}")

    result = await run_pass(leaky, widget())
    assert "refused [redacted]" in result.outcome.message and token not in str(result.events)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"namespaces": (str, "")}, "--namespaces already belongs to the manager"),
        ({"version": (str, "")}, "--version already belongs to the manager"),
        ({"watch_namespace": (str, "")}, "WATCH_NAMESPACE already belongs to the manager"),
        ({"path": (str, "")}, "PATH already belongs to the system"),
        ({"tills": (int, 1)}, "--tills already belongs to .*Shop.tills"),
        ({"other": (str, Field("", alias="SHOP_URL"))}, "SHOP_URL already belongs to .*Shop.shop_url"),
    ],
)
def test_a_name_that_is_taken_is_refused(fields, cause):
    with pytest.raises(InputError, match=cause):
        check_names([*SHOP, *settings_of(create_model("Second", __base__=Settings, **fields))])


def test_a_prefix_is_honoured_and_other_sources_are_refused(monkeypatch):
    class Prefixed(Settings, env_prefix="SHOP_"):
        url: str

    class Odd(Settings, env_file=".env"):
        either: str = Field(default="", validation_alias=AliasChoices("A", "B"))

    assert Prefixed.current().url == "http://shop.invalid"
    assert [fault.partition(":")[0] for fault in declaration_faults(Odd)] == ["Odd", "Odd.either"]


def test_the_defaults_in_the_manifests_read_back_as_the_defaults(project, monkeypatch):
    for each in (PROJECT, project):
        models = {setting.model for setting in each.settings}
        before = {model: model.current() for model in models}
        for name, text in manifests(each)["manager"]["settings"][0]["data"].items():
            if name != "SHOP_URL":
                monkeypatch.setenv(name, text)
        assert {model: vars(model.current()) for model in models} == {m: vars(v) for m, v in before.items()}
    assert (os.environ["POLL"], os.environ["STORAGE"], os.environ["DRAWN"]) == ("1m30s", "1Gi", "")


def test_secrets_come_from_a_secret_and_what_the_pod_sets_is_left_to_it(project):
    files = manifests(PROJECT)["manager"]
    container = files["manager"][1]["spec"]["template"]["spec"]["containers"][0]
    assert container["envFrom"] == [{"configMapRef": {"name": files["settings"][0]["metadata"]["name"]}}]
    source = {"name": "shop-settings", "key": "SHOP_TOKEN", "optional": True}
    assert {"name": "SHOP_TOKEN", "valueFrom": {"secretKeyRef": source}} in container["env"]
    assert not {"SHOP_TOKEN", "SHOP_LOGIN"} & files["settings"][0]["data"].keys()
    assert not {"HOSTNAME", "POD_NAMESPACE"} & manifests(project)["manager"]["settings"][0]["data"].keys()
    assert "settings" not in str(manifests(replace(PROJECT, settings=[])))


def test_help_and_the_reference_describe_each_setting(capsys):
    print_help(SHOP)
    text = " ".join(capsys.readouterr().out.split())
    assert "--shop-url TEXT Where 100% of the orders go. (or $SHOP_URL; required)" in text
    assert "--colour red|blue (or $COLOUR; default: red)" in text
    (page,) = generate_settings_page(PROJECT).values()
    assert "| `SHOP_URL` | `--shop-url` | text | required | Where 100% of the orders go. |" in page
    assert "| `POLL` | `--poll` | duration | `1m30s` |" in page


@pytest.mark.parametrize(
    ("model", "variable", "text", "value"),
    [
        (WhiskSettings, "WHISK_PUBLISH_PASSWORDS", "FALSE", False),
        (WhiskSettings, "WHISK_PUBLISH_PASSWORDS", "never mind", True),
        (WhiskSettings, "RELATED_IMAGE_WHISK_REGISTRY", "", "registry:3.0.0"),
        (AKSSettings, "AKS_CREDENTIAL_NAMESPACES", "a b, c,", ["a", "b", "c"]),
        (AKSSettings, "AKS_POLL_SECONDS", ".5", 0.5),
        (AKSSettings, "AKS_ENDPOINTS", "", []),
        (NFSSettings, "NFS_ALLOWED_HOST_PATHS", "/a,b::/c", ["/a,b", "/c"]),
    ],
)
def test_the_shipped_kinds_variables_keep_their_meaning(monkeypatch, model, variable, text, value):
    monkeypatch.setenv(variable, text)
    assert getattr(model.current(), variable.lower()) == value


def test_a_project_without_settings_does_not_import_their_library(tmp_path):
    (tmp_path / "PROJECT").write_text('version: "3"\n')
    (tmp_path / "apis").mkdir()
    (tmp_path / "apis/__init__.py").touch()
    (tmp_path / "apis/settings.py").write_text("raise SystemExit('none of our business')")
    code = "import sys, kubewright; kubewright.run(None, ['--version']); kubewright.run(None, ['-h']); "
    code += "print('pydantic_settings' in sys.modules)"
    shown = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).splitlines()
    assert shown[0].startswith("kubewright 0.") and shown[1].startswith("usage:") and shown[-1] == "False"


def test_a_manager_under_test_has_its_own_flags_and_follows_the_variables(cluster, kube, monkeypatch):
    @controller()
    async def greeter(obj, ctx):
        shop = Shop.current()
        await ctx.apply(CONFIG_MAP.new(obj.name, data={"seen": f"{shop.greeting} {shop.tills}"}))

    project = Project("test", ROOT, [Registration(WIDGET, controllers={"widget": greeter})], settings=SHOP)
    with pytest.raises(InputError, match="--tills: must be greater"):
        RunningManager(cluster, lambda _: project, tills=0).__enter__()
    with RunningManager(cluster, lambda _: project, tills=5) as manager:
        kube.create(widget())
        kube.wait("ConfigMap", "w", lambda obj: obj["data"]["seen"] == "hello 5")
        assert Shop.current().tills == 2
        monkeypatch.setenv("SHOP_HELLO", "hi")
        manager.restart()
        kube.wait("ConfigMap", "w", lambda obj: obj["data"]["seen"] == "hi 5")
