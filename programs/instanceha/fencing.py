"""Powering hosts off and on. A change counts only once the device reports it."""

from __future__ import annotations

import ipaddress
import os
import subprocess
from collections.abc import Callable, Mapping
from typing import Any, Protocol
from urllib.parse import quote

import requests

from .fleet import short
from .kubernetes import Kubernetes
from .settings import Settings, is_true
from .timing import Clock

_ATTEMPTS = 3
_REBOOT = "reboot.metal3.io/iha"
Entry = Mapping[str, Any]


class FencingFailed(Exception):
    pass


class Device(Protocol):
    def switch(self, on: bool) -> None: ...
    def is_on(self) -> bool | None:
        """None while it is changing."""


def is_local(address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> bool:
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_link_local or address.is_unspecified


def _address(entry: Entry) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    try:
        return ipaddress.ip_address(str(entry["ipaddr"]).strip("[]"))
    except ValueError:
        raise FencingFailed("ipaddr must be an IP address") from None


class Ipmi:
    def __init__(self, entry: Entry, timeout: float) -> None:
        self._command = [
            "ipmitool",
            "-I",
            "lanplus",
            "-H",
            str(_address(entry)),
            "-p",
            str(int(entry["ipport"])),
        ]
        self._command += ["-U", str(entry["login"]), "-E", "chassis", "power"]
        self._environment = {"PATH": os.environ["PATH"], "IPMI_PASSWORD": str(entry["passwd"])}
        self._timeout = timeout

    def _power(self, word: str) -> str:
        done = subprocess.run(
            [*self._command, word],
            env=self._environment,
            capture_output=True,
            text=True,
            timeout=self._timeout,
            check=False,
        )
        if done.returncode:
            raise FencingFailed(f"ipmitool: {' '.join(done.stderr.split())[-200:]}")
        return done.stdout.strip()

    def switch(self, on: bool) -> None:
        self._power("on" if on else "off")

    def is_on(self) -> bool | None:
        return {"Chassis Power is on": True, "Chassis Power is off": False}.get(self._power("status"))


class Redfish:
    def __init__(self, entry: Entry, timeout: float, settings: Settings) -> None:
        if is_local(address := _address(entry)):
            raise FencingFailed("ipaddr must not be a loopback or link-local address")
        port = int(entry.get("ipport", 443))
        scheme = "https" if is_true(entry.get("tls", port == 443)) else "http"
        host = f"[{address}]" if address.version == 6 else address
        system = quote(str(entry.get("uuid", "System.Embedded.1")), safe="")
        self.url = f"{scheme}://{host}:{port}/redfish/v1/Systems/{system}"
        login = str(entry["login"]).encode(), str(entry["passwd"]).encode()
        self._options: dict[str, Any] = {"auth": login, "verify": settings.trust, "timeout": timeout}

    def _call(self, method: str, path: str = "", body: object = None) -> requests.Response:
        reply = requests.request(method, self.url + path, json=body, allow_redirects=False, **self._options)
        if reply.status_code >= 300:
            raise FencingFailed(f"Redfish answered {method} with {reply.status_code}")
        return reply

    def switch(self, on: bool) -> None:
        if self.is_on() != on:  # some devices refuse a change to the state that they are in
            self._call("POST", "/Actions/ComputerSystem.Reset", {"ResetType": "On" if on else "ForceOff"})

    def is_on(self) -> bool | None:
        return {"On": True, "Off": False}.get(self._call("GET").json().get("PowerState"))


class Metal3:
    def __init__(self, entry: Entry, kubernetes: Kubernetes) -> None:
        namespace, name = (quote(str(entry[key]), safe="") for key in ("namespace", "host"))
        self._path = f"/apis/metal3.io/v1alpha1/namespaces/{namespace}/baremetalhosts/{name}"
        self._kubernetes, self._token = kubernetes, str(entry["token"]).strip()

    def switch(self, on: bool) -> None:
        annotations = {_REBOOT: None if on else '{"mode": "hard"}'}
        patch = {"metadata": {"annotations": annotations}, "spec": {"online": on}}
        self._kubernetes.call("PATCH", self._path, patch, self._token)

    def is_on(self) -> bool | None:
        status = self._kubernetes.call("GET", self._path, None, self._token).get("status", {})
        return None if "poweredOn" not in status else bool(status["poweredOn"])


class Fencing:
    def __init__(
        self, entries: Mapping[str, Entry], settings: Settings, kubernetes: Kubernetes, clock: Clock
    ) -> None:
        self._entries, self._clock, self._timeout = entries, clock, settings.fencing_timeout
        self._devices: dict[str, Callable[[Entry, float], Device]] = {
            "ipmi": Ipmi,
            "redfish": lambda entry, timeout: Redfish(entry, timeout, settings),
            "bmh": lambda entry, _: Metal3(entry, kubernetes),
        }

    def _entry(self, host: str) -> Entry:
        names = (
            [host]
            if host in self._entries
            else [name for name in self._entries if short(name) == short(host)]
        )
        if len(names) != 1:
            raise FencingFailed(f"fencing.yaml has {'several entries' if names else 'no entry'} for it")
        return self._entries[names[0]]

    def power(self, host: str, *, on: bool) -> None:
        entry = self._entry(host)
        if (agent := entry.get("agent")) == "noop":
            return
        if agent not in self._devices:
            raise FencingFailed("its agent in fencing.yaml must be ipmi, redfish, bmh or noop")
        try:
            timeout = float(entry.get("timeout", self._timeout))
            device = self._devices[agent](entry, timeout)
        except KeyError as error:
            raise FencingFailed(f"its entry in fencing.yaml lacks {error}") from None
        except (TypeError, ValueError):
            raise FencingFailed("its ipport and timeout in fencing.yaml must be numbers") from None
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                device.switch(on)
                if self._clock.wait(lambda: device.is_on() is on, timeout):
                    return
                problem = f"it was not {'on' if on else 'off'} after {timeout:g} s"
            except (FencingFailed, OSError, ValueError, subprocess.TimeoutExpired) as error:
                problem = str(error)
            self._clock.sleep(1 if attempt < _ATTEMPTS else 0)
        raise FencingFailed(problem)
