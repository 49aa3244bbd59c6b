"""A serving certificate that can change while the server runs."""

import asyncio
import ssl
from pathlib import Path

import structlog

from kubewright.client.tls import load_key_pair
from kubewright.metrics import Counter
from kubewright.model.errors import InputError

log = structlog.get_logger()
_READS = Counter("certwatcher_read_certificate", "Certificates read from files.")
_READ_ERRORS = Counter("certwatcher_read_certificate_errors", "Certificate files that could not be used.")
POLL_SECONDS = 2


class ServingCertificate:
    def __init__(self) -> None:
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.loaded = asyncio.Event()
        self._pair = b"", b""

    def use(self, certificate: bytes, key: bytes) -> bool:
        """Serve new connections with this pair. Returns whether it is a new one."""
        if (certificate, key) == self._pair and self.loaded.is_set():
            return False
        # Tried on a spare context first: a failure half-way would leave the live one without a key.
        load_key_pair(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), certificate, key)
        load_key_pair(self.context, certificate, key)
        self._pair = certificate, key
        self.loaded.set()
        return True

    def use_self_signed(self) -> None:
        from kubewright.manager.pki import issue

        self.use(*issue(["localhost", "127.0.0.1"])[1:])

    def use_files(self, certificate: Path, key: Path) -> None:
        try:
            if self.use(certificate.read_bytes(), key.read_bytes()):
                _READS.inc()
                log.info("certificate loaded", path=str(certificate))
        except OSError as error:
            _READ_ERRORS.inc()
            raise InputError(
                f"{certificate} and {key.name} are not a usable certificate and key: {error}"
            ) from None

    async def follow_files(self, certificate: Path, key: Path) -> None:
        complaint = ""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                self.use_files(certificate, key)
                complaint = ""
            except InputError as error:
                if str(error) != complaint:
                    log.warning("keeping the present certificate", error=str(error))
                complaint = str(error)
