"""TLS contexts from a kubeconfig's certificates. Bad material is a ValueError that names its field."""

import base64
import os
import re
import ssl
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from kubewright.model.base import Json

_PEM_BLOCK = re.compile(rb"-----BEGIN ([A-Z0-9 ]+)-----(?:(?!-----BEGIN ).)*?-----END \1-----", re.DOTALL)


def material(section: Json, key: str) -> bytes:
    """What a kubeconfig gives inline as `KEY-data`, or else in the file that `KEY` names."""
    try:
        if inline := section.get(f"{key}-data"):
            return base64.b64decode("".join(inline.split()), validate=True)
        return Path(section[key]).read_bytes() if section.get(key) else b""
    except ValueError:
        raise ValueError(f"{key}-data: not base64") from None
    except OSError as error:
        raise ValueError(f"{key}: {section[key]}: {error.strerror}") from None


def _blocks(text: bytes, label: bytes) -> list[bytes]:
    """The PEM blocks whose label ends so. Comments and other blocks may lie between them."""
    return [block[0] for block in _PEM_BLOCK.finditer(text) if block[1].endswith(label)]


class _Context(ssl.SSLContext):
    """Applies `tls-server-name` on every route. The SOCKS connector drops aiohttp's own argument for it."""

    server_name = ""

    def wrap_bio(  # type: ignore[override]
        self, *args: Any, server_hostname: str | None = None, **kwargs: Any
    ) -> ssl.SSLObject:
        kwargs["server_hostname"] = self.server_name or server_hostname
        return super().wrap_bio(*args, **kwargs)


def client_context(
    authority: bytes, certificate: bytes, key: bytes, *, verify: bool = True, server_name: str = ""
) -> ssl.SSLContext:
    """It trusts `authority`, or the system's authorities if that is empty."""
    context = _Context(ssl.PROTOCOL_TLS_CLIENT)
    context.server_name = server_name
    # As in Go, whatever is in the bundle is trusted: an intermediate CA, or the server's own certificate.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif authority:
        _trust(context, authority)
    else:
        context.load_default_certs()
    if certificate:
        _present(context, certificate, key)
    return context


def _trust(context: ssl.SSLContext, bundle: bytes) -> None:
    for block in _blocks(bundle, b"CERTIFICATE"):
        with suppress(ssl.SSLError, ValueError):  # Go too passes over one that it cannot read
            context.load_verify_locations(cadata=block.decode("ascii"))
    if not context.cert_store_stats()["x509"]:
        raise ValueError("certificate-authority: holds no certificate in PEM form")


def _present(context: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    chain, keys = _blocks(certificate, b"CERTIFICATE"), _blocks(key or certificate, b"PRIVATE KEY")
    if not chain:
        raise ValueError("client-certificate: holds no certificate in PEM form")
    if not keys:
        raise ValueError("client-key: the client certificate needs its private key, in PEM form")
    if b"ENCRYPTED" in keys[0]:
        raise ValueError("client-key: it has a passphrase, which a kubeconfig cannot give")
    try:
        load_key_pair(context, b"\n".join(chain), keys[0])
    except ssl.SSLError as error:
        reason = (error.reason or "unreadable").lower().replace("_", " ")
        raise ValueError(f"client-certificate and client-key: not a usable pair: {reason}") from None


def load_key_pair(context: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    """`ssl` takes a key only from a file, so it passes through one that only we can read."""
    if hasattr(os, "memfd_create"):
        with os.fdopen(os.memfd_create("key"), "wb", buffering=0) as memory:
            memory.write(certificate + b"\n" + key)
            context.load_cert_chain(f"/proc/self/fd/{memory.fileno()}")
        return
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(certificate + b"\n" + key)
        context.load_cert_chain(file.name)
