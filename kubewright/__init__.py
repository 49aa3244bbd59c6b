"""kubewright: Kubernetes operators in Python. This module and `kubewright.testing` are the public API."""

from typing import TYPE_CHECKING

from kubewright._imports import exported

# Each name is imported on first use. So `run` can make a manager's imports lean, a host program's stay as
# they are, and only a project that has settings pays for pydantic-settings.
if TYPE_CHECKING:
    from kubewright._run import run
    from kubewright.admission.conversion import Conversion
    from kubewright.admission.webhook import Denied, Review, Webhook
    from kubewright.cache.access import Permission, Undeclared
    from kubewright.cache.entry import Unreadable
    from kubewright.cache.index import Index
    from kubewright.cache.informer import NotServed
    from kubewright.cache.reader import ALL_NAMESPACES, Labels, Reader
    from kubewright.client.errors import ApiError, Conflict, NotFound, retry_after
    from kubewright.client.streams import ExecResult
    from kubewright.controller.base import Controller, Watch
    from kubewright.controller.clients import Clients
    from kubewright.controller.context import Context
    from kubewright.controller.marks import Keep, is_child_of, is_unclaimed
    from kubewright.controller.outcome import Failure, Outcome, OwnershipConflict, Report, Terminal, Waiting
    from kubewright.controller.pacing import Cooldown
    from kubewright.controller.tasks import TaskContext, background_task
    from kubewright.guard import Seconds
    from kubewright.model.base import Json, KebabModel, Model, SnakeModel, omitempty
    from kubewright.model.claims import oldest_first
    from kubewright.model.errors import FieldErrors, KubewrightError
    from kubewright.model.kinds import Kind
    from kubewright.model.markers import (
        AtomicList,
        AtomicMap,
        Int32,
        Int64,
        IntOrString,
        ListMap,
        ListSet,
        Nullable,
        Overrides,
        PreserveUnknown,
        Required,
        Rule,
        Schema,
    )
    from kubewright.model.meta import Condition, Conditions, ObjectMeta, find_condition, set_condition
    from kubewright.model.names import (
        check_dns_label,
        check_dns_subdomain,
        check_label_key,
        check_label_value,
    )
    from kubewright.model.objects import Key, KindLike, Object, kind_of, to_json
    from kubewright.model.resource import Absent, Column, Resource, Scale
    from kubewright.model.scalars import Duration, Quantity, now
    from kubewright.model.workloads import digest, rolled_out, secret_data
    from kubewright.project.settings import Settings
else:
    __getattr__ = exported

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "ALL_NAMESPACES",
    "Absent",
    "ApiError",
    "AtomicList",
    "AtomicMap",
    "Clients",
    "Column",
    "Condition",
    "Conditions",
    "Conflict",
    "Context",
    "Controller",
    "Conversion",
    "Cooldown",
    "Denied",
    "Duration",
    "ExecResult",
    "Failure",
    "FieldErrors",
    "Index",
    "Int32",
    "Int64",
    "IntOrString",
    "Json",
    "KebabModel",
    "Keep",
    "Key",
    "Kind",
    "KindLike",
    "KubewrightError",
    "Labels",
    "ListMap",
    "ListSet",
    "Model",
    "NotFound",
    "NotServed",
    "Nullable",
    "Object",
    "ObjectMeta",
    "Outcome",
    "Overrides",
    "OwnershipConflict",
    "Permission",
    "PreserveUnknown",
    "Quantity",
    "Reader",
    "Report",
    "Required",
    "Resource",
    "Review",
    "Rule",
    "Scale",
    "Schema",
    "Seconds",
    "Settings",
    "SnakeModel",
    "TaskContext",
    "Terminal",
    "Undeclared",
    "Unreadable",
    "Waiting",
    "Watch",
    "Webhook",
    "background_task",
    "check_dns_label",
    "check_dns_subdomain",
    "check_label_key",
    "check_label_value",
    "digest",
    "find_condition",
    "is_child_of",
    "is_unclaimed",
    "kind_of",
    "now",
    "oldest_first",
    "omitempty",
    "retry_after",
    "rolled_out",
    "run",
    "secret_data",
    "set_condition",
    "to_json",
]
