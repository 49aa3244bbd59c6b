"""One run of `why`: connect, find the object, and report on it once or until interrupted."""

import asyncio
import time
from dataclasses import dataclass

from yarl import URL

from kubewright.cli.kinds import match_kind
from kubewright.cli.why.display import Display
from kubewright.cli.why.managers import Managers
from kubewright.cli.why.objects import Objects
from kubewright.cli.why.report import Reporter
from kubewright.client.client import Client
from kubewright.client.config import Config
from kubewright.client.credentials import Credentials
from kubewright.client.discovery import discover
from kubewright.client.errors import ApiError
from kubewright.model.base import Json
from kubewright.model.errors import InputError
from kubewright.model.objects import describe, key_of

_CONNECT_SECONDS, _POLL_SECONDS = 20, 1
_REQUESTS_A_SECOND = 20
"""What a watch may cost the API server while the object does not change."""


@dataclass(frozen=True)
class Request:
    kind: str
    name: str
    namespace: str
    manager_namespace: str
    watch: bool


async def explain(config: Config, request: Request, display: Display) -> None:
    try:
        async with Client(config) as client:
            await _explain(client, request, display)
    except ApiError as error:
        raise InputError(_in_plain_words(error, config)) from None


async def _explain(client: Client, request: Request, display: Display) -> None:
    await Credentials(client.config).refresh()  # a login takes as long as it takes
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            served = await discover(client)
    except TimeoutError:
        raise ApiError(0, f"no answer in {_CONNECT_SECONDS} s") from None
    kind, objects = match_kind(served, request.kind), Objects(client, served)
    key = request.namespace if kind.namespaced else "", request.name
    obj = await objects.get(kind, key)
    if obj is None:
        raise InputError(f"{describe(kind, key)} does not exist")
    async with Managers(objects, request.manager_namespace) as managers:
        reporter = Reporter(objects, managers)
        display.show(await reporter.report(obj))
        while request.watch:
            try:
                await _pause(objects, obj, objects.requests / _REQUESTS_A_SECOND)
                objects.requests = 0
                obj = await objects.get(kind, key)
                if obj:
                    display.show(await reporter.report(obj))
                else:
                    display.interrupt(f"{describe(kind, key)} has been deleted")
            except ApiError as error:
                if not error.transient:
                    raise
                display.interrupt(_in_plain_words(error, client.config))


async def _pause(objects: Objects, obj: Json | None, seconds: float) -> None:
    """For a second at least. A change of the object itself ends a longer pause."""
    end = time.monotonic() + seconds
    await asyncio.sleep(_POLL_SECONDS)
    while obj and time.monotonic() < end and await objects.get(objects.kind(obj), key_of(obj)) == obj:
        await asyncio.sleep(_POLL_SECONDS)


def _in_plain_words(error: ApiError, config: Config) -> str:
    server = URL(config.server).with_user(None)
    if error.code == 0:
        return f"cannot reach the cluster at {server}: {error}"
    if error.code == 401:
        return f"the cluster at {server} does not accept your credentials: {error}"
    if error.code == 403:
        return f"refused: `why` is only for those who may read the object: {error}"
    return str(error)
