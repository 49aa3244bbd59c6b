"""Blocks that installers write although the CRD lacks them. The server keeps them unchecked."""

from pydantic import ConfigDict, Field

from apis.whisk.v1.block import Block
from apis.whisk.v1.services import Etcd
from kubewright import omitempty


class Server(Block):
    """`spec.controller` and `spec.invoker`: where the server is, and what it runs."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    protocol: str = omitempty("http")
    host: str = omitempty("")
    port: int | None = None
    image: str = omitempty("")
    tag: str = omitempty("")


class LenientEtcd(Etcd):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class Receiver(Block):
    enabled: bool = omitempty(False)
    default: bool = omitempty(False)


class Slack(Receiver):
    channel: str = omitempty("", alias="slack_channel_name")
    url: str = omitempty("", alias="slack_api_url")


class Gmail(Receiver):
    from_: str = omitempty("")
    to: str = omitempty("")
    username: str = omitempty("")
    password: str = omitempty("")


class Prometheus(Block):
    volume_size: int = omitempty(10)


class AlertManager(Block):
    enabled: bool = omitempty(False)
    volume_size: int = omitempty(2)
    slack: Slack = omitempty(Slack)
    gmail: Gmail = omitempty(Gmail)


class Monitoring(Block):
    prometheus: Prometheus = omitempty(Prometheus)
    alert_manager: AlertManager = omitempty(AlertManager)


class Unlisted(Block):
    controller: Server = Field(default_factory=Server)
    invoker: Server = Field(default_factory=Server)
    etcd: LenientEtcd = Field(default_factory=LenientEtcd)
    monitoring: Monitoring = Field(default_factory=Monitoring)
