"""The probes and `/metrics`."""

from __future__ import annotations

import socket
import socketserver
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import generate_latest

_STALLED_POLLS = _FAILED_POLLS = 3


class Health:
    def __init__(self, period: float, cut_off: Callable[[], bool]) -> None:
        self._period, self._cut_off = period, cut_off
        self._ticked, self._failures = time.monotonic(), _FAILED_POLLS

    def polled(self, *, well: bool) -> None:
        self._ticked, self._failures = time.monotonic(), 0 if well else self._failures + 1

    def answer(self, path: str) -> tuple[int, bytes]:
        if path == "/metrics":
            return 200, generate_latest()
        if path == "/healthz":
            return (
                (503, b"not polling\n")
                if self._failures >= _FAILED_POLLS or self._cut_off()
                else (200, b"ok\n")
            )
        if path == "/":
            stalled = time.monotonic() - self._ticked > _STALLED_POLLS * self._period
            return (500, b"stalled\n") if stalled else (200, b"ok\n")
        return 404, b"not found\n"


def _tls(environment: Mapping[str, str]) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    newest_only = environment["METRICS_TLS_MIN_VERSION"] == "1.3"
    context.minimum_version = ssl.TLSVersion.TLSv1_3 if newest_only else ssl.TLSVersion.TLSv1_2
    context.set_ciphers(environment["METRICS_TLS_CIPHERS"])
    context.load_cert_chain(environment["METRICS_TLS_CERT"], environment["METRICS_TLS_KEY"])
    return context


def serve(health: Health, environment: Mapping[str, str], host: str, port: int) -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            status, body = health.answer(self.path.partition("?")[0])
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        def server_bind(self) -> None:
            socketserver.TCPServer.server_bind(self)  # without HTTPServer's DNS query for its own name

    server = Server((host, port), Handler)
    if "METRICS_TLS_CERT" in environment:
        # The handshake is left to each request's thread, so that one slow caller holds up no probe.
        server.socket = _tls(environment).wrap_socket(
            server.socket, server_side=True, do_handshake_on_connect=False
        )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server
