"""A stand-in for the DNS provider, on loopback. `kubewright dev` and the tests both run it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from aiohttp import web
from kubewright import Json
from kubewright.testing import Background, Stage, free_port

TOKEN = "sample-token"


class Provider:
    def __init__(self) -> None:
        self.records: dict[str, Json] = {}

    async def handle(self, request: web.Request) -> web.Response:
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            raise web.HTTPUnauthorized
        key = request.match_info["id"]
        if request.method == "PUT":
            self.records[key] = await request.json()
        if key not in self.records:
            raise web.HTTPNotFound
        return web.json_response(self.records.pop(key) if request.method == "DELETE" else self.records[key])

    @contextmanager
    def serve(self) -> Iterator[str]:
        """Gives the URL."""
        app = web.Application()
        app.router.add_route("*", "/records/{id}", self.handle)
        runner, port = web.AppRunner(app), free_port()
        with closing(Background("dns")) as loop:
            loop.call(runner.setup())
            try:
                loop.call(web.TCPSite(runner, "127.0.0.1", port).start())
                yield f"http://127.0.0.1:{port}"
            finally:
                loop.call(runner.cleanup())


@contextmanager
def stand_in(stage: Stage) -> Iterator[None]:
    with Provider().serve() as url:
        stage.env["DNS_API_URL"] = url
        yield
