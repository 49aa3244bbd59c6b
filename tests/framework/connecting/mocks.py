"""API servers and proxies on loopback that note what reaches them."""

import asyncio
import base64
import contextlib
import ipaddress
import ssl
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from yarl import URL

from kubewright.client.tls import load_key_pair
from kubewright.testing import Background, free_port

# Only the mock proxies know this name. Go's resolver never asks DNS for a name under .onion (RFC 7686).
NAME = "api.cluster.onion"


class Identity(NamedTuple):
    name: x509.Name
    private: ec.EllipticCurvePrivateKey
    certificate: bytes
    key: bytes


def issue(name, signer=None, hosts=(), *, ca=False):
    private, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    builder = x509.CertificateBuilder(
        signer.name if signer else subject,
        subject,
        private.public_key(),
        x509.random_serial_number(),
        now - timedelta(days=1),
        now + timedelta(days=1),
    ).add_extension(x509.BasicConstraints(ca, None), True)
    if hosts:
        names = [
            x509.IPAddress(ipaddress.ip_address(h)) if h[0].isdigit() else x509.DNSName(h) for h in hosts
        ]
        builder = builder.add_extension(x509.SubjectAlternativeName(names), False)
    certificate = builder.sign(signer.private if signer else private, hashes.SHA256())
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
    key = private.private_bytes(pem, form, serialization.NoEncryption())
    return Identity(subject, private, certificate.public_bytes(pem), key)


ROOT_CA = issue("root", ca=True)
INTERMEDIATE = issue("intermediate", ROOT_CA, ca=True)
STRANGER = issue("stranger", ca=True)
SERVING = issue("server", INTERMEDIATE, ["127.0.0.1", "0.0.0.0", "localhost", NAME, "inner.cluster.onion"])
ALICE = issue("alice", ROOT_CA)
BOB = issue("bob", INTERMEDIATE)


def b64(data):
    return base64.b64encode(data).decode()


class Mocks:
    """`seen` is what the last request showed. The proxies lead only to the two API servers here."""

    def __init__(self):
        self.seen, self.connections = {}, 0
        self.ports = {name: free_port() for name in ("https", "http", "proxy", "tls_proxy", "socks")}
        self._background = Background("mocks")
        self._stack = contextlib.AsyncExitStack()

    def __enter__(self):
        self._background.call(self._start())
        return self

    def __exit__(self, *_):
        self._background.call(self._stack.aclose())
        self._background.close()

    def _tls(self, note_name):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        load_key_pair(context, SERVING.certificate + INTERMEDIATE.certificate, SERVING.key)
        context.verify_mode = ssl.CERT_OPTIONAL
        context.load_verify_locations(cadata=ROOT_CA.certificate.decode())
        if note_name:
            context.sni_callback = lambda _, name, __: self.seen.update({"sni": name} if name else {})
        return context

    async def _start(self):
        runner = web.ServerRunner(web.Server(self._api, access_log=None), shutdown_timeout=0.1)
        await runner.setup()
        self._stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", self.ports["https"], ssl_context=self._tls(True)).start()
        await web.TCPSite(runner, "127.0.0.1", self.ports["http"]).start()
        for name, handler, tls in [
            ("proxy", self._http_proxy, None),
            ("tls_proxy", self._http_proxy, self._tls(False)),
            ("socks", self._socks, None),
        ]:
            server = await asyncio.start_server(handler, "127.0.0.1", self.ports[name], ssl=tls)
            self._stack.callback(server.close)

    async def _api(self, request):
        self.seen |= {"path": request.path, "host": request.host.rpartition(":")[0]}
        for name in {name.lower() for name in request.headers}:
            if name.startswith(("authorization", "impersonate-", "proxy-authorization")):
                self.seen[name] = ", ".join(request.headers.getall(name))
        if certificate := request.transport.get_extra_info("peercert"):
            self.seen["client"] = certificate["subject"][0][0][1]
        if request.headers.get("Authorization") == "Bearer stale":
            return web.json_response({"message": "Unauthorized"}, status=401)
        if "Upgrade" not in request.headers:
            return web.json_response({})
        socket = web.WebSocketResponse(protocols=["echo"])
        await socket.prepare(request)
        async for message in socket:
            await socket.send_bytes(message.data)
        return socket

    async def _http_proxy(self, reader, writer):
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")
        method, target, version = first.split()
        url = URL(f"//{target}" if method == "CONNECT" else target)
        scheme = "https" if writer.get_extra_info("ssl_object") else "http"
        self.seen["proxy"] = f"{scheme} {method} {url.host}"
        for line in lines.copy():
            if line.lower().startswith("proxy-authorization:"):
                self.seen["proxy user"] = base64.b64decode(line.split()[-1]).decode()
                lines.remove(line)
        if self.seen.get("proxy user", "").endswith(":wrong"):
            writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
            writer.close()
        elif method == "CONNECT":
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await self._relay(reader, writer, url.port)
        else:
            head = "\r\n".join([f"{method} {url.path_qs} {version}", *lines])
            await self._relay(reader, writer, url.port, head.encode())

    async def _socks(self, reader, writer):
        async def counted():
            return await reader.readexactly((await reader.readexactly(1))[0])

        await reader.readexactly(1)
        with_password = 2 in await counted()
        writer.write(b"\5\2" if with_password else b"\5\0")
        if with_password:
            await reader.readexactly(1)
            self.seen["proxy user"] = (await counted() + b":" + await counted()).decode()
            if self.seen["proxy user"].endswith(":wrong"):
                writer.write(b"\1\1")
                writer.close()
                return
            writer.write(b"\1\0")
        by_name = (await reader.readexactly(4))[3] == 3
        host = (await counted()).decode() if by_name else ipaddress.ip_address(await reader.readexactly(4))
        port = int.from_bytes(await reader.readexactly(2))
        self.seen["proxy"] = f"socks5 {host}"
        writer.write(b"\5\0\0\1" + bytes(6))
        await self._relay(reader, writer, port)

    async def _relay(self, reader, writer, port, head=b""):
        async def copy(source, sink):
            with contextlib.closing(sink), contextlib.suppress(OSError):
                while data := await source.read(2**16):
                    sink.write(data)

        assert port in (self.ports["https"], self.ports["http"])
        self.connections += 1
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
        to_server.write(head)
        await asyncio.gather(copy(reader, to_server), copy(from_server, writer))
