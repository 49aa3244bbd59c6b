"""The two questions of `kubewright why`, over HTTP."""

import asyncio
import ssl
import time
from dataclasses import fields

import orjson
import structlog
from aiohttp import web

from kubewright.client.client import Client
from kubewright.client.errors import ApiError
from kubewright.manager.pki import issue
from kubewright.manager.tls import ServingCertificate
from kubewright.manager.why.answers import Explainer, Question
from kubewright.manager.why.callers import Callers, Unidentified
from kubewright.manager.why.reception import FORMAT
from kubewright.model.base import Json
from kubewright.model.objects import describe

log = structlog.get_logger()
_RELOAD_SECONDS = 60


class WhyServer:
    """Says to anybody who knows an object's uid whether it is ours, and more only to who may read it."""

    def __init__(self, explainer: Explainer, client: Client) -> None:
        self._explainer = explainer
        self._callers = Callers(client)
        self._lock = asyncio.Lock()
        self._listener: web.ServerRunner | None = None
        self._address: Json = {}
        self._authorities: bytes | None = None
        self._reload_at = 0.0

    async def greet(self, request: web.BaseRequest) -> web.StreamResponse:
        role = self._explainer.role(await _question_in(request))
        greeting: Json = {"format": FORMAT, "role": role}
        if role == "responsible":
            greeting |= {"project": self._explainer.project} | await self._tls_address()
        return _json(greeting)

    async def close(self) -> None:
        listener, self._listener = self._listener, None
        if listener:
            await listener.cleanup()

    async def _tls_address(self) -> Json:
        """The port is opened when it is first needed, and anew when the cluster's client CA has changed."""
        async with self._lock:
            if time.monotonic() >= self._reload_at:
                authorities = await self._callers.authorities()
                if authorities != self._authorities:
                    await self._listen(authorities)
                if not self._callers.certificate_problem:
                    self._reload_at = time.monotonic() + _RELOAD_SECONDS
            return self._address | {"certificateProblem": self._callers.certificate_problem}

    async def _listen(self, authorities: bytes) -> None:
        issued, serving = issue(["127.0.0.1"]), ServingCertificate()
        serving.use(issued.certificate, issued.key)
        if authorities:
            serving.context.verify_mode = ssl.CERT_OPTIONAL
            serving.context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # as the API server does
            serving.context.load_verify_locations(cadata=authorities.decode())
        await self.close()
        self._listener = web.ServerRunner(web.Server(self._answer, access_log=None), shutdown_timeout=1)
        await self._listener.setup()
        await web.TCPSite(self._listener, "127.0.0.1", 0, ssl_context=serving.context).start()
        self._address = {"port": self._listener.addresses[0][1], "authority": issued.authority.decode()}
        self._authorities = authorities

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        question = await _question_in(request)
        try:
            caller = await self._callers.identify(request)
            kind = self._explainer.kind_of(question)
            if kind is None or self._explainer.role(question) != "responsible":
                return web.Response(status=421, text="the object is not this manager's")
            if not await caller.may_get(kind, question.key):
                log.info("why: refused", user=caller.name, object=describe(kind, question.key))
                return web.Response(
                    status=403, text=f"{caller.name} may not get {describe(kind, question.key)}"
                )
            return _json(await self._explainer.explain(question, caller.may_get))
        except Unidentified as error:
            return web.Response(status=401, text=str(error))
        except ApiError as error:
            return web.Response(status=503, text=f"it cannot have your rights checked: {error}")


async def _question_in(request: web.BaseRequest) -> Question:
    names = [field.name for field in fields(Question)]
    try:
        asked = orjson.loads(await request.read())
    except orjson.JSONDecodeError:
        asked = None
    if not (isinstance(asked, dict) and all(isinstance(asked.get(name), str) for name in names)):
        raise web.HTTPBadRequest(text=f"send a JSON object with the strings {', '.join(names)}\n")
    return Question(*(asked[name] for name in names))


def _json(value: Json) -> web.Response:
    return web.Response(body=orjson.dumps(value), content_type="application/json")
