"""Webhook certificates without cert-manager.

Every replica runs the same loop over one Secret, and each change to it is a compare-and-swap. A
rotation has two moves, so that no caller meets a certificate that it does not yet trust:

1. A `next` pair is stored, and its CA joins the bundle.
2. Once every `caBundle` has held that CA for the overlap, `next` becomes the serving pair. The CA of
   the former pair stays in the bundle, for replicas that have yet to switch.
"""

import asyncio
import base64
import re
import time

import structlog

from kubewright.client.client import FIELD_MANAGER, Client
from kubewright.client.errors import ApiError, Conflict
from kubewright.manager import pki
from kubewright.manager.names import CRD, WebhookNames
from kubewright.manager.options import Options
from kubewright.manager.tls import POLL_SECONDS, ServingCertificate
from kubewright.metrics import Gauge
from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.project.registry import Project

log = structlog.get_logger()
ROTATE = "kubewright.io/rotate"
_RENEW_AT = 2 / 3
_SECRET = Kind("v1", "Secret")
_LIFE_USED = Gauge(
    "kubewright_webhook_certificate_life_used", "Share of the certificate's life that has passed."
)
Data = dict[str, bytes]


class CertificateKeeper:
    """Keeps a valid certificate in the Secret and in use, and its CA in each `caBundle` that leads here."""

    def __init__(
        self, client: Client, project: Project, options: Options, serving: ServingCertificate
    ) -> None:
        self._client = client
        self._key = client.config.namespace, options.webhook_cert_secret
        self._names = WebhookNames.of(project, options)
        self._host = f"{self._names.service}.{client.config.namespace}.svc"
        self._holders = self._names.bundle_holders(project)
        self._serving = serving
        self._overlap = options.webhook_cert_overlap
        self._known: Data = {}
        self._marks: Json = {}
        """The Secret's labels and annotations, by which Helm or a GitOps tool knows it for its own."""
        self._trusted_since = time.monotonic()

    async def run(self) -> None:
        while True:
            try:
                await self._step()
            except Conflict:
                await asyncio.sleep(0.1)  # another replica was first; take what it wrote
                continue
            except ApiError as error:
                self._trusted_since = time.monotonic()
                log.warning("cannot maintain the webhook certificate", error=str(error))
            if self._known:  # also after a failure, which is when the alert on it matters
                _LIFE_USED.set(self._life_used(self._known, "tls"))
            await asyncio.sleep(POLL_SECONDS)

    async def _step(self) -> None:
        secret = await self._client.get(_SECRET, self._key)
        stored = {name: base64.b64decode(value) for name, value in (secret or {}).get("data", {}).items()}
        # A deleted Secret is put back, so that callers notice nothing, and then rotated.
        lost = not stored and bool(self._known)
        asked = False
        if secret:
            metadata = secret["metadata"]
            asked = metadata.get("annotations", {}).pop(ROTATE, None) is not None
            self._marks = {key: metadata[key] for key in ("labels", "annotations") if key in metadata}
        data = self._advance(self._known if lost else stored, rotate=lost or asked)
        if data != stored or asked:
            await self._store(secret, data)
        changed, self._known = data != self._known, data
        if await self._publish(data["ca.crt"]) or changed:
            self._trusted_since = time.monotonic()
        if self._serving.use(data["tls.crt"], data["tls.key"]):
            log.info("webhook certificate loaded", secret=self._key[1])

    def _life_used(self, data: Data, pair: str) -> float:
        return pki.life_used(data.get(f"{pair}.crt", b""), data.get(f"{pair}.key", b""), self._host)

    def _advance(self, data: Data, *, rotate: bool) -> Data:
        used = self._life_used(data, "tls")
        if used >= 1 or not data.get("ca.crt"):
            issued = pki.issue([self._host])
            return {"ca.crt": issued.authority, "tls.crt": issued.certificate, "tls.key": issued.key}
        if self._life_used(data, "next") < 1:
            if data == self._known and time.monotonic() - self._trusted_since >= self._overlap:
                return {"ca.crt": data["ca.crt"], "tls.crt": data["next.crt"], "tls.key": data["next.key"]}
        elif rotate or used >= _RENEW_AT:
            issued = pki.issue([self._host])
            recent = re.findall(rb"-----BEGIN.*?-----END CERTIFICATE-----\n", data["ca.crt"], re.DOTALL)[-2:]
            bundle = b"".join([*recent, issued.authority])
            return data | {"ca.crt": bundle, "next.crt": issued.certificate, "next.key": issued.key}
        return data

    async def _store(self, secret: Json | None, data: Data) -> None:
        encoded = {"data": {name: base64.b64encode(value).decode() for name, value in data.items()}}
        if secret:
            await self._client.replace(_SECRET, secret | encoded)
        else:
            metadata = {"namespace": self._key[0], "name": self._key[1], **self._marks}
            await self._client.create(_SECRET, {"metadata": metadata, "type": "kubernetes.io/tls", **encoded})

    def _leads_elsewhere(self, client_config: Json) -> bool:
        """Installations share a CRD, and only one of them converts."""
        service = client_config.get("service")
        return service is not None and f"{service['name']}.{service['namespace']}.svc" != self._host

    async def _publish(self, bundle: bytes) -> bool:
        """Set each `caBundle`. Returns whether any was wrong."""
        wanted, repaired = base64.b64encode(bundle).decode(), False
        for kind, name in self._holders:
            holder = await self._client.get(kind, ("", name)) or {}
            configs = {f"/webhooks/{i}": hook for i, hook in enumerate(holder.get("webhooks", ()))}
            if conversion := holder.get("spec", {}).get("conversion", {}).get("webhook"):
                configs["/spec/conversion/webhook"] = conversion
            patch = [
                {"op": "add", "path": f"{path}/clientConfig/caBundle", "value": wanted}
                for path, config in configs.items()
                if config["clientConfig"].get("caBundle") != wanted
                and not self._leads_elsewhere(config["clientConfig"])
            ]
            if patch:
                holder = await self._patch(kind, holder, patch)
                repaired = True
            if conversion:
                await self._disown(holder)
        return repaired

    async def _disown(self, crd: Json) -> None:
        """Leave a CRD's `caBundle` without a field manager, so that it goes with the conversion.

        Server-side apply would keep an owned one, and then refuse the CRD that is back to one version.
        """
        entries = crd["metadata"].get("managedFields", [])
        others = [
            each for each in entries if (each["manager"], each["operation"]) != (FIELD_MANAGER, "Update")
        ]
        if others and others != entries:
            await self._patch(
                CRD, crd, [{"op": "replace", "path": "/metadata/managedFields", "value": others}]
            )

    async def _patch(self, kind: Kind, holder: Json, patch: list[Json]) -> Json:
        metadata = holder["metadata"]
        guard = {"op": "replace", "path": "/metadata/resourceVersion", "value": metadata["resourceVersion"]}
        return await self._client.patch(kind, ("", metadata["name"]), [guard, *patch])
