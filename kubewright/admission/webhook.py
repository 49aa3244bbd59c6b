"""What an author subclasses to default and validate a kind."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, Literal, TypeVar

from kubewright.cache.access import Access
from kubewright.cache.cache import Cache
from kubewright.cache.reader import Reader
from kubewright.guard import seconds_of
from kubewright.model.base import Json
from kubewright.model.errors import FieldErrors, KubewrightError
from kubewright.model.names import check_label_key
from kubewright.model.objects import KindLike, type_argument
from kubewright.text.redaction import Redactor

T = TypeVar("T")
_DEFAULT_TIMEOUT = 10
_MOST_CONDITIONS = 64  # as the API server allows


class Denied(KubewrightError):
    """Refuses a request as a whole, where no field is at fault."""

    def __init__(self, message: str, *, code: int = 403) -> None:
        super().__init__(message)
        self.code = code


class Review(Reader, FieldErrors):
    """One admission request: read the cluster, record faults by field, and warn."""

    def __init__(self, request: Json, cache: Cache, access: Access, redactor: Redactor) -> None:
        Reader.__init__(self, cache, access, request.get("namespace", ""), redactor, None, set())
        FieldErrors.__init__(self)
        self.dry_run: bool = request.get("dryRun", False)
        self.user: Json = request.get("userInfo", {})
        """Who asks: `username`, `groups`, `uid`, `extra`."""
        self.warnings: list[str] = []

    def warn(self, message: str) -> None:
        """Show a warning to whoever made the request. Keep it under 120 characters."""
        self.warnings.append(message)


class Webhook(Generic[T]):
    """PROJECT says which methods are served. `old` is None on creation. None may have side effects."""

    kind: ClassVar[KindLike]
    """Taken from `Webhook[...]`; set it for a kind that has no model."""
    reads: ClassVar[Sequence[KindLike]] = ()
    failure_policy: ClassVar[Literal["Fail", "Ignore"]] = "Fail"
    timeout: ClassVar[int] = _DEFAULT_TIMEOUT
    """Seconds that the API server waits for an answer. Then the review is cancelled."""
    namespace_selector: ClassVar[Json | None] = None
    """For a built-in kind, the default leaves out the manager's namespace and kube-system."""
    object_selector: ClassVar[Json | None] = None
    match_conditions: ClassVar[Mapping[str, str]] = {}
    """CEL expressions, by name. The API server asks for a review only if all are true."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "kind" not in vars(cls) and (kind := type_argument(cls)):
            cls.kind = kind
        problem = _check_match_conditions(cls.match_conditions)
        if problem:
            raise TypeError(f"{cls.__name__}.match_conditions {problem}")

    async def default(self, obj: T, old: T | None, review: Review, /) -> None:
        """Change `obj`, idempotently. The schema has not been checked yet: a required field may be None."""

    async def validate(self, obj: T, old: T | None, review: Review, /) -> None:
        """Record each fault with `review.invalid()` and its kin; all are reported at once."""

    async def validate_delete(self, obj: T, review: Review, /) -> None:
        """Deletions are reviewed only if this is overridden."""

    @classmethod
    def overrides(cls, method: str) -> bool:
        return getattr(cls, method) is not getattr(Webhook, method)


def _check_match_conditions(conditions: object) -> str | None:
    """What is wrong, or None. Only the API server can compile the expressions."""
    if not isinstance(conditions, Mapping):
        return 'must be a dict of names and CEL expressions, such as {"not-a-dry-run": "!request.dryRun"}'
    if len(conditions) > _MOST_CONDITIONS:
        return f"must have no more than {_MOST_CONDITIONS} entries"
    for name, expression in conditions.items():
        problem = check_label_key(name) if isinstance(name, str) else "must be a string"
        if problem:
            return f"has the name {name!r}, which {problem}"
        if not isinstance(expression, str) or not expression.strip():
            return f"must give {name!r} a CEL expression as a string, not {expression!r}"
    return None


def timeout_of(webhook: Webhook[Any] | type[Webhook[Any]]) -> int:
    """In whole seconds, as the API server takes it."""
    return math.ceil(seconds_of(webhook.timeout or _DEFAULT_TIMEOUT, "timeout"))


def access_of(webhook: type[Webhook[Any]]) -> Access:
    return Access(webhook.__name__, webhook.kind, reads=webhook.reads)
