"""The few requests that the agent sends to the API server."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import requests

_FAILURES_THAT_CUT_OFF = 3


class Kubernetes:
    def __init__(self, server: str, account: Path) -> None:
        """`account` is a folder with `token` and `ca.crt`."""
        self._server, self._account = server, account
        self._failures = 0

    def call(self, method: str, path: str, body: object = None, token: str = "") -> Any:
        """Fails with an OSError."""
        headers = {
            "Authorization": f"Bearer {token or (self._account / 'token').read_text().strip()}",
            "Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json",
        }
        authority = str(self._account / "ca.crt")
        reply = requests.request(
            method, self._server + path, json=body, headers=headers, verify=authority, timeout=10
        )
        reply.raise_for_status()
        return reply.json()

    def check(self) -> None:
        try:
            self.call("GET", "/version")
            self._failures = 0
        except OSError:
            self._failures += 1

    @property
    def cut_off(self) -> bool:
        """If so, this pod may be the one that is lost, and another agent may have been started."""
        return self._failures >= _FAILURES_THAT_CUT_OFF
