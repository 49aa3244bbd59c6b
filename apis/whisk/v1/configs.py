"""`spec.configs`: OpenWhisk's limits, and the tuning of its servers."""

from typing import Literal

from apis.whisk.v1.block import Block, Needed
from kubewright import omitempty

LogLevel = Literal["INFO", "DEBUG", "WARN", "ERROR", "TRACE"]


class ActivationLimits(Block):
    max_allowed_payload: Needed[int] = omitempty(1048576, alias="max_allowed_payload")
    """Largest input or result of an action, in bytes. Default: 1048576."""


class ActionLimits(Block):
    sequence_length: Needed[int] = omitempty(50, alias="sequence-maxLength")
    """Most actions in a sequence. Default: 50."""
    per_minute: Needed[int] = omitempty(999, alias="invokes-perMinute")
    """Most invocations a minute for one namespace. Default: 999."""
    concurrent: Needed[int] = omitempty(250, alias="invokes-concurrent")
    """Most invocations under way for one namespace. Default: 250."""


class TriggerLimits(Block):
    per_minute: Needed[int] = omitempty(999, alias="fires-perMinute")
    """Most firings a minute for one namespace. Default: 999."""


class TimeLimits(Block):
    """How long an action may run, such as `100ms` or `5min`."""

    limit_min: Needed[str] = omitempty("100ms")
    """The least that an action may ask for. Default: 100ms."""
    limit_std: Needed[str] = omitempty("1min")
    """What it gets without asking. Default: 1min."""
    limit_max: Needed[str] = omitempty("5min")
    """The most that it may ask for, and the timeout of the ingresses. Default: 5min."""


class MemoryLimits(Block):
    """The memory of an action. `m` is megabytes."""

    limit_min: Needed[str] = omitempty("128m")
    """The least that an action may ask for. Default: 128m."""
    limit_std: Needed[str] = omitempty("256m")
    """What it gets without asking. Default: 256m."""
    limit_max: Needed[str] = omitempty("512m")
    """The most that it may ask for. Default: 512m."""


class ConcurrencyLimits(Block):
    """How many invocations one container serves at a time."""

    limit_min: Needed[int] = omitempty(1)
    """The least that an action may ask for. Default: 1."""
    limit_std: Needed[int] = omitempty(1)
    """What it gets without asking. Default: 1."""
    limit_max: Needed[int] = omitempty(1)
    """The most that it may ask for. Default: 1."""


class Balancing(Block):
    """How invocations are spread over invokers."""

    blackbox_fraction: Needed[str] = omitempty("10%")
    """The share of invokers kept for actions with their own image. Default: 10%."""
    timeout_factor: Needed[int] = omitempty(2)
    """An invocation is given up after this many times its time limit. Default: 2."""


class Limits(Block):
    """What OpenWhisk lets its users do."""

    activations: ActivationLimits = omitempty(ActivationLimits)
    actions: ActionLimits = omitempty(ActionLimits)
    triggers: TriggerLimits = omitempty(TriggerLimits)
    time: TimeLimits = omitempty(TimeLimits)
    memory: MemoryLimits = omitempty(MemoryLimits)
    concurrency: ConcurrencyLimits = omitempty(ConcurrencyLimits)
    loadbalancer: Balancing = omitempty(Balancing)


class Resources(Block):
    """Requests and limits of the container, as Kubernetes quantities. Without them it has none."""

    cpu_req: str
    """CPU request."""
    cpu_lim: str
    """CPU limit."""
    mem_req: str
    """Memory request."""
    mem_lim: str
    """Memory limit."""


class CouchDBTuning(Block):
    resources: Needed[Resources | None] = None


class ControllerTuning(Block):
    replicas: int = omitempty(1)
    """Controllers to run with an invoker; a lean installation has one. Default: 1."""
    java_opts: Needed[str] = omitempty("-Xmx2048M", alias="javaOpts")
    """Options of the JVM. Default: -Xmx2048M."""
    logging_level: LogLevel = omitempty("INFO", alias="loggingLevel")
    """Default: INFO."""
    resources: Resources | None = None


class ActionPods(Block):
    """How the invoker runs action pods. A lean installation ignores this."""

    timeouts_run: int = omitempty(1, alias="timeouts_run")
    """Minutes that a pod may take to start. Default: 1."""
    timeouts_logs: int = omitempty(1, alias="timeouts_logs")
    """Minutes that reading its log may take. Default: 1."""
    affinity: bool = omitempty(False, alias="user_pod_affinity_enabled")
    """Run them only on nodes with the label below."""
    affinity_key: str = omitempty("nuvolaris-role", alias="user_pod_affinity_key")
    """Default: nuvolaris-role."""
    affinity_value: str = omitempty("invoker", alias="user_pod_affinity_value")
    """Default: invoker."""
    port_forwarding: bool = omitempty(False, alias="port_forwarding_enabled")
    """Reach them through the API server."""
    action_namespace: str = omitempty("", alias="action_namespace")
    """Where they run. Default: the Whisk's namespace."""


class ContainerPool(Block):
    user_memory: Needed[str] = omitempty("2048m", alias="userMemory")
    """Memory for all action pods of one invoker, or of the lean controller. Default: 2048m."""


class InvokerTuning(Block):
    replicas: int = omitempty(1)
    """Default: 1."""
    kubernetes: ActionPods = omitempty(ActionPods)
    java_opts: str = omitempty("-Xmx1024M", alias="javaOpts")
    """Options of the JVM. Default: -Xmx1024M."""
    logging_level: LogLevel = omitempty("INFO", alias="loggingLevel")
    """Default: INFO."""
    container_pool: Needed[ContainerPool] = omitempty(ContainerPool, alias="containerPool")
    resources: Resources | None = None


class Configs(Block):
    """Limits and tuning."""

    limits: Limits = omitempty(Limits)
    couchdb: CouchDBTuning = omitempty(CouchDBTuning)
    controller: ControllerTuning = omitempty(ControllerTuning)
    invoker: InvokerTuning = omitempty(InvokerTuning)
