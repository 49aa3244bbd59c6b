"""What a request can fail with.

ApiError          the server refused, or could not be reached (code 0)
├── NotFound      404
├── Conflict      409: a stale resourceVersion, a changed uid, or a name in use
└── Expired       a resourceVersion that the server cannot serve: list again
"""

import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

import orjson

from kubewright.model.base import Json
from kubewright.model.errors import KubewrightError


class ApiError(KubewrightError):
    def __init__(self, code: int, message: str, status: Json | None = None, retry_after: float = 0) -> None:
        super().__init__(message)
        self.code = code
        self.status = status or {}
        self.retry_after = retry_after

    @property
    def transient(self) -> bool:
        """Whether the same request may succeed later with nothing changed."""
        # A malformed apply is answered with 500, although it will never succeed.
        if "failed to create typed patch object" in str(self):
            return False
        return self.code in (0, 408, 409, 429) or self.code >= 500

    @property
    def inconclusive(self) -> bool:
        """Whether a write may have happened all the same."""
        return self.transient and self.code not in (409, 429)

    def caused_by(self, reason: str) -> bool:
        return self.cause(reason) is not None

    def cause(self, reason: str) -> str | None:
        """What the server says of the cause with this reason, if there is one."""
        for cause in (self.status.get("details") or {}).get("causes") or ():
            if cause.get("reason") == reason:
                return str(cause.get("message", ""))
        return None


class NotFound(ApiError):
    pass


def is_absent(error: ApiError) -> bool:
    """Whether the server says that the object does not exist. A kind that is not served is a 404 too."""
    return error.code == 404 and bool((error.status.get("details") or {}).get("name"))


class Conflict(ApiError):
    pass


class Expired(ApiError):
    pass


def from_status(status: Json, retry_after: float = 0) -> ApiError:
    code, message = status.get("code", 500), status.get("message", "")
    retry_after = retry_after or (status.get("details") or {}).get("retryAfterSeconds", 0)
    error = {404: NotFound, 409: Conflict, 410: Expired}.get(code, ApiError)
    if "Too large resource version" in message:
        error = Expired
    return error(code, message or f"HTTP {code}", status, retry_after)


def from_response(code: int, headers: Mapping[str, str], body: bytes) -> ApiError:
    try:
        status = orjson.loads(body)
    except orjson.JSONDecodeError:
        status = None
    if not isinstance(status, dict):
        status = {"message": f"HTTP {code}: {body[:200].decode(errors='replace').strip()}"}
    return from_status(status | {"code": code}, retry_after(headers) or 0)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a `Retry-After` header asks for, as a number or a date; a day at most."""
    text = next((value.strip() for name, value in headers.items() if name.lower() == "retry-after"), "")
    try:
        seconds = float(text) if text.isdigit() else parsedate_to_datetime(text).timestamp() - time.time()
    except (ValueError, OverflowError):
        return None
    return min(max(seconds, 0), 24 * 3600)
