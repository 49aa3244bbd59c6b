"""Heartbeats and kdump packets, over UDP."""

from __future__ import annotations

import hmac
import socket
import threading
from collections.abc import Callable, Sequence

from .fleet import short

HEARTBEAT_MAGIC, KDUMP_MAGIC = bytes.fromhex("48425632"), bytes.fromhex("1b302a40")
KDUMP_SILENCE = 60
"""Seconds without a packet after which a host no longer counts as dumping."""
_EARLIEST, _LATEST = 60, 120
_HEAD, _LONGEST_NAME, _SIGNATURE = 12, 64, 32


def read_heartbeat(packet: bytes, keys: Sequence[bytes], now: float) -> tuple[str, int] | None:
    """The host and the time that a genuine, recent packet names."""
    signed, signature = packet[:-_SIGNATURE], packet[-_SIGNATURE:]
    if len(signed) <= _HEAD or not signed.startswith(HEARTBEAT_MAGIC):
        return None
    if not any(key and hmac.compare_digest(hmac.digest(key, signed, "sha256"), signature) for key in keys):
        return None
    sent, name = int.from_bytes(signed[4:_HEAD], "big"), signed[_HEAD:].decode(errors="replace")
    return (short(name), sent) if len(name) <= _LONGEST_NAME and -_EARLIEST <= now - sent <= _LATEST else None


def host_at(address: str) -> str | None:
    """By reverse DNS, provided that the name leads back to the address."""
    address = address.removeprefix("::ffff:")
    try:
        name = socket.gethostbyaddr(address)[0]
        return name if any(found[4][0] == address for found in socket.getaddrinfo(name, None)) else None
    except OSError:
        return None


class Hearing:
    def __init__(
        self, keys: Sequence[bytes], now: Callable[[], float], resolve: Callable[[str], str | None] = host_at
    ) -> None:
        self._keys, self._now, self._resolve = keys, now, resolve
        self._newest: dict[str, int] = {}
        self._beats: dict[str, float] = {}
        self._dumps: dict[str, float] = {}

    def on_heartbeat(self, packet: bytes, address: str) -> None:
        beat = read_heartbeat(packet, self._keys, self._now())
        if beat and beat[1] > self._newest.get(beat[0], 0):  # or else it is a replay
            self._newest[beat[0]], self._beats[beat[0]] = beat[1], self._now()

    def on_kdump(self, packet: bytes, address: str) -> None:
        if (
            8 <= len(packet) <= 512
            and packet[:4] in (KDUMP_MAGIC, KDUMP_MAGIC[::-1])
            and (host := self._resolve(address))
        ):
            self._dumps[short(host)] = self._now()

    def heard(self, within: float) -> frozenset[str]:
        return frozenset(host for host, at in list(self._beats.items()) if self._now() - at <= within)

    def dumping(self) -> frozenset[str]:
        return frozenset(host for host, at in list(self._dumps.items()) if self._now() - at <= KDUMP_SILENCE)


def listen(port: int, handler: Callable[[bytes, str], None], host: str = "") -> socket.socket:
    """On both address families where the pod has both, unless `host` names an IPv4 address."""
    dual = not host and socket.has_dualstack_ipv6()
    listener = socket.socket(socket.AF_INET6 if dual else socket.AF_INET, socket.SOCK_DGRAM)
    if dual:
        listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
    listener.bind((host, port))

    def receive() -> None:
        while listener.fileno() >= 0:
            packet, sender = listener.recvfrom(65535)
            handler(packet, sender[0])

    threading.Thread(target=receive, daemon=True).start()
    return listener
