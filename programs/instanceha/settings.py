"""config.yaml. Each field is the key of that name in upper case."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

_LEVELS = ("debug", "info", "warning", "error", "critical")


class Misconfigured(Exception):
    """The agent cannot start. The message holds no credential."""


def _number(default: int, least: int, most: int) -> Any:
    return field(default=default, metadata={"range": (least, most)})


@dataclass(frozen=True)
class Settings:
    disabled: bool = False
    loglevel: str = "info"
    ssl_verify: bool = True
    ssl_ca_bundle: str = ""
    ssl_cert_path: str = ""
    ssl_key_path: str = ""

    poll: int = _number(45, 15, 600)
    delta: int = _number(30, 10, 300)
    threshold: int = _number(50, 0, 100)
    max_hosts_per_cycle: int = _number(10, 1, 200)
    k8s_api_check_interval: int = _number(15, 5, 120)
    check_kdump: bool = False
    kdump_timeout: int = _number(30, 5, 300)

    check_heartbeat: bool = False
    heartbeat_timeout: int = _number(120, 30, 600)
    heartbeat_cliff_threshold: int = _number(50, 10, 100)
    heartbeat_cliff_max_cycles: int = _number(3, 1, 20)

    workers: int = _number(4, 1, 100)
    fencing_timeout: int = _number(30, 5, 120)
    delay: int = _number(0, 0, 300)
    smart_evacuation: bool = False
    orchestrated_restart: bool = False
    evacuation_max_threads: int = _number(32, 1, 512)
    evacuation_retries: int = _number(5, 1, 20)
    evacuation_stagger: int = _number(0, 0, 60)
    evacuation_timeout: int = _number(300, 60, 3600)

    evacuable_tag: str = "evacuable"
    tagged_images: bool = True
    tagged_flavors: bool = True
    tagged_aggregates: bool = True
    skip_servers_with_name: str = ""

    reserved_hosts: bool = False
    force_reserved_host_evacuation: bool = False
    force_enable: bool = False
    leave_disabled: bool = False

    @property
    def trust(self) -> bool | str:
        """As `verify` in requests."""
        return self.ssl_verify and (self.ssl_ca_bundle or True)


def is_true(value: object) -> bool:
    return str(value).strip().lower() in ("true", "1", "yes", "on", "enabled")


def read_settings(config: Mapping[str, Any], environment: Mapping[str, str]) -> Settings:
    values: dict[str, Any] = {}
    for each in fields(Settings):
        if (given := config.get(each.name.upper())) is None:
            continue
        if isinstance(each.default, bool):
            values[each.name] = is_true(given)
        elif isinstance(each.default, str):
            values[each.name] = ",".join(map(str, given)) if isinstance(given, list) else str(given)
        else:
            least, most = each.metadata["range"]
            try:
                values[each.name] = min(max(int(float(given)), least), most)
            except (TypeError, ValueError, OverflowError):
                continue
    if environment.get("INSTANCEHA_DISABLED") == "True":
        values["disabled"] = True
    if values.get("loglevel", "info").lower() not in _LEVELS:
        raise Misconfigured(f"config.yaml: LOGLEVEL must be one of {', '.join(_LEVELS)}")
    return Settings(**values)


def default_file() -> str:
    return "config:\n" + "".join(
        f"  {each.name.upper()}: {json.dumps(each.default)}\n" for each in fields(Settings)
    )
