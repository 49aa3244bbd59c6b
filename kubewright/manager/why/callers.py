"""Who asks, and whether they may read an object. The API server decides both, each time."""

import re
import ssl
from dataclasses import dataclass, replace
from typing import Protocol

from aiohttp import web

from kubewright.client.client import Client
from kubewright.client.config import Config
from kubewright.client.errors import ApiError
from kubewright.client.tls import material
from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.objects import Key

CLIENT_CA = ("kube-system", "extension-apiserver-authentication")
"""The ConfigMap in which the API server publishes the authorities whose client certificates it accepts."""
_CONFIG_MAP = Kind("v1", "ConfigMap")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\w\s+/=]+-----END CERTIFICATE-----")
_AUTHENTICATED = "system:authenticated"
_REVIEWS = "/apis/authorization.k8s.io/v1"


class Unidentified(Exception):
    """The credentials are missing, or are not valid."""


class Caller(Protocol):
    @property
    def name(self) -> str: ...

    async def may_get(self, kind: Kind, key: Key) -> bool: ...


def attributes(verb: str, kind: Kind, key: Key) -> Json:
    """The `resourceAttributes` of an access review."""
    namespace, name = key
    if kind.resource == "namespaces":  # as the API server has it for a request
        namespace = name
    return {"verb": verb, "group": kind.group, "resource": kind.plural, "namespace": namespace, "name": name}


@dataclass(frozen=True)
class _User:
    """One whose name is known, so that a SubjectAccessReview can ask about them."""

    client: Client
    name: str
    details: Json
    """Their `groups`, and perhaps `uid` and `extra`."""

    async def may_get(self, kind: Kind, key: Key) -> bool:
        return await self._may(attributes("get", kind, key))

    async def _may(self, wanted: Json) -> bool:
        spec = self.details | {"user": self.name, "resourceAttributes": wanted}
        review = await self.client.request("POST", f"{_REVIEWS}/subjectaccessreviews", {"spec": spec})
        return bool(review["status"]["allowed"])

    async def impersonating(self, name: str, groups: list[str]) -> "_User":
        """The other user, by the API server's rules for a kubeconfig's `as` and `as-groups`."""
        account = re.fullmatch(r"system:serviceaccount:([^:]+):([^:]+)", name)
        needed = [{"resource": "users", "name": name}]
        implied = []
        if account:
            needed = [{"resource": "serviceaccounts", "namespace": account[1], "name": account[2]}]
            implied = ["system:serviceaccounts", f"system:serviceaccounts:{account[1]}"]
        for each in needed + [{"resource": "groups", "name": group} for group in groups]:
            if not await self._may(each | {"verb": "impersonate"}):
                raise Unidentified(f"{self.name} may not impersonate {each['name']}")
        groups = groups or implied
        if name != "system:anonymous" and "system:unauthenticated" not in groups:
            groups = [*groups, _AUTHENTICATED]
        return _User(self.client, name, {"groups": groups})


@dataclass(frozen=True)
class _Holder:
    """One whose credentials we hold, so that they can ask about themselves. That takes no right of ours."""

    config: Config
    name: str = "the caller"

    async def may_get(self, kind: Kind, key: Key) -> bool:
        spec = {"resourceAttributes": attributes("get", kind, key)}
        try:
            async with Client(self.config) as client:
                review = await client.request("POST", f"{_REVIEWS}/selfsubjectaccessreviews", {"spec": spec})
        except ApiError as error:
            if error.code in (401, 403):
                raise Unidentified("the API server does not accept the credentials") from None
            raise
        return bool(review["status"]["allowed"])


class Callers:
    """A certificate is checked by TLS against the cluster's client CA, and a token by a TokenReview.

    A manager may lack the rights for that, as one does that runs with a developer's own. It still knows a
    caller who has a token, or the very certificate that it uses itself.
    """

    def __init__(self, client: Client) -> None:
        self.certificate_problem = ""
        """Why client certificates cannot be checked, if that is so."""
        self._client = client

    async def authorities(self) -> bytes:
        """What a client certificate must be, or be signed by."""
        bundle = b""
        try:
            published = await self._client.get(_CONFIG_MAP, CLIENT_CA) or {}
            bundle = published.get("data", {}).get("client-ca-file", "").encode()
            self.certificate_problem = "" if bundle else "the cluster publishes no client CA"
        except ApiError as error:
            self.certificate_problem = f"it cannot read the cluster's client CA: {error}"
        return b"\n".join([*_CERTIFICATE.findall(bundle), *self._own_certificate()])

    def _own_certificate(self) -> list[bytes]:
        return _CERTIFICATE.findall(material(self._client.config.user, "client-certificate"))[:1]

    async def identify(self, request: web.BaseRequest) -> Caller:
        name, groups = (
            request.headers.get("Impersonate-User"),
            request.headers.getall("Impersonate-Group", []),
        )
        caller = self._by_certificate(request) or await self._by_token(request)
        if isinstance(caller, _Holder):
            user = caller.config.user | {"as": name, "as-groups": groups}
            return _Holder(replace(caller.config, user=user))
        return await caller.impersonating(name, groups) if name else caller

    def _by_certificate(self, request: web.BaseRequest) -> _User | _Holder | None:
        """TLS has checked it already."""
        connection = request.get_extra_info("ssl_object")
        certificate = connection.getpeercert() if connection else None
        if not certificate:
            return None
        own = [ssl.PEM_cert_to_DER_cert(each.decode()) for each in self._own_certificate()]
        if connection.getpeercert(binary_form=True) in own:
            return _Holder(self._client.config)
        subject = [pair for part in certificate["subject"] for pair in part]
        names = [value for field, value in subject if field == "commonName"]
        groups = [value for field, value in subject if field == "organizationName"]
        if not names:
            raise Unidentified("the client certificate names no user")
        return _User(self._client, names[-1], {"groups": [*groups, _AUTHENTICATED]})

    async def _by_token(self, request: web.BaseRequest) -> _User | _Holder:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not token.strip() or not token.isascii():
            raise Unidentified("a bearer token or a client certificate is needed")
        config = self._client.config
        try:
            review = await self._client.request(
                "POST", "/apis/authentication.k8s.io/v1/tokenreviews", {"spec": {"token": token}}
            )
        except ApiError as error:
            # Behind `kubectl proxy`, which adds credentials of its own, any token would seem to be good.
            if error.code == 403 and config.server.startswith("https:") and config.user:
                return _Holder(Config(config.cluster, {"token": token}))
            raise
        if not review["status"].get("authenticated"):
            raise Unidentified("the token is not valid")
        user = review["status"]["user"]
        return _User(self._client, user.pop("username"), user)
