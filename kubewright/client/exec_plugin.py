"""Credentials from the program that a kubeconfig's `exec` section names."""

import asyncio
import base64
import os
import subprocess
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache

import orjson

from kubewright.client.config import Config
from kubewright.client.tls import material
from kubewright.model.base import Json
from kubewright.model.errors import InputError

UNATTENDED_SECONDS = 60
_EXTENSION = "client.authentication.k8s.io/exec"
_SHARED_WITH_PLUGIN = (
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "proxy-url",
    "disable-compression",
)


@dataclass(frozen=True)
class Credential:
    token: str = field(default="", repr=False)
    certificate: bytes = b""
    key: bytes = field(default=b"", repr=False)
    expires: float = float("inf")


class ExecPlugin:
    """Runs the program once for all the clients of this process, and again when its answer is spent.

    It runs on a thread of its own, so a login outlasts the time limit of the request that began it.
    Its stderr is ours, and so is its stdin if that is a terminal.
    """

    def __init__(self, section: Json, cluster: Json) -> None:
        self._section, self._cluster = section, cluster
        self._lock = threading.Lock()
        self._answer: Future[Credential] | None = None
        self._rejected: Credential | None = None

    @property
    def interactive(self) -> bool:
        return self._section.get("interactiveMode") != "Never" and os.isatty(0)

    async def credential(self) -> Credential:
        """A failure is a ValueError."""
        with self._lock:
            if self._answer is None or self._is_spent(self._answer):
                self._answer = Future()
                self._answer.set_running_or_notify_cancel()  # so that no waiter can cancel it
                threading.Thread(target=self._answer_with_run, args=[self._answer], daemon=True).start()
            answer = self._answer
        return await asyncio.wrap_future(answer)

    def rejected(self, credential: Credential) -> None:
        self._rejected = credential

    def _is_spent(self, answer: Future[Credential]) -> bool:
        if not answer.done():
            return False
        if answer.exception():
            return True
        return answer.result() is self._rejected or time.time() >= answer.result().expires

    def _answer_with_run(self, answer: Future[Credential]) -> None:
        try:
            answer.set_result(self._read(self._run()))
        except Exception as error:
            answer.set_exception(ValueError(f"exec plugin {self._section['command']}: {error}"))

    def _run(self) -> bytes:
        section, interactive = self._section, self.interactive
        if section.get("interactiveMode") == "Always" and not interactive:
            raise ValueError("its interactiveMode is Always, but standard input is not a terminal")
        spec: Json = {"interactive": interactive}
        if section.get("provideClusterInfo"):
            spec["cluster"] = self._cluster_info()
        request = {"apiVersion": section["apiVersion"], "kind": "ExecCredential", "spec": spec}
        variables = {item["name"]: item.get("value", "") for item in section.get("env") or ()}
        try:
            done = subprocess.run(
                [section["command"], *(section.get("args") or ())],
                env=os.environ | variables | {"KUBERNETES_EXEC_INFO": orjson.dumps(request).decode()},
                stdin=None if interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                timeout=None if interactive or os.isatty(2) else UNATTENDED_SECONDS,
            )
        except FileNotFoundError:
            raise ValueError(f"not found\n{section.get('installHint', '')}".strip()) from None
        except subprocess.TimeoutExpired:
            raise ValueError(f"gave no answer in {UNATTENDED_SECONDS} s") from None
        if done.returncode:
            raise ValueError(f"exited with status {done.returncode}")
        return done.stdout

    def _cluster_info(self) -> Json:
        cluster = self._cluster
        info = {key: cluster[key] for key in _SHARED_WITH_PLUGIN if cluster.get(key)}
        if authority := material(cluster, "certificate-authority"):
            info["certificate-authority-data"] = base64.b64encode(authority).decode()
        extensions = {each.get("name"): each.get("extension") for each in cluster.get("extensions") or ()}
        return info | {"config": extensions.get(_EXTENSION)}

    def _read(self, output: bytes) -> Credential:
        """No error shows the output, which may hold a secret."""
        from kubewright.text.yamlio import load_documents

        try:
            documents = load_documents(output.decode("utf-8-sig"), "its output", last_key_wins=True)
        except (InputError, UnicodeDecodeError):
            documents = []
        reply = documents[0].value if documents else None
        if not (isinstance(reply, dict) and isinstance(reply.get("status"), dict)):
            raise ValueError("its output is not an ExecCredential with a status")
        wanted = self._section["apiVersion"]
        if (given := reply.get("apiVersion", wanted)) != wanted:
            raise ValueError(f"the kubeconfig asks for {wanted}, but it answered with {given}")
        token, certificate, key, until = (
            str(reply["status"].get(name) or "")
            for name in ("token", "clientCertificateData", "clientKeyData", "expirationTimestamp")
        )
        if bool(certificate) != bool(key):
            raise ValueError("its status needs both clientCertificateData and clientKeyData, or neither")
        if not (token or certificate):
            raise ValueError("its status has neither a token nor a client certificate")
        try:
            expires = datetime.fromisoformat(until).timestamp() if until else float("inf")
        except ValueError:
            raise ValueError(f"status.expirationTimestamp: {until!r} is not an RFC 3339 time") from None
        return Credential(token, certificate.encode(), key.encode(), expires)


def plugin_of(config: Config) -> ExecPlugin | None:
    """The user's plugin. As in kubectl, any other credential in the same entry outranks it."""
    others = ("token", "tokenFile", "username", "client-certificate", "client-certificate-data")
    if not config.user.get("exec") or any(config.user.get(key) for key in others):
        return None
    return _shared(orjson.dumps([config.user["exec"], config.cluster]))


@cache
def _shared(settings: bytes) -> ExecPlugin:
    return ExecPlugin(*orjson.loads(settings))
