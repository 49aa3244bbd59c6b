"""Where Cloudflow's Secrets are, and what a streamlet gets unless its application says otherwise."""

from pydantic import Field

from kubewright import Settings


class CloudflowSettings(Settings):
    pod_namespace: str = Field(default="cloudflow", min_length=1)
    """The namespace of Cloudflow's cluster Secrets. The manifests set it to the manager's."""
    akka_runner_requests_cpu: str = "100m"
    """The CPU that a streamlet requests."""
    akka_runner_requests_memory: str = "128M"
    """The memory that a streamlet requests."""
    akka_runner_limits_cpu: str = ""
    """A streamlet's CPU limit."""
    akka_runner_limits_memory: str = ""
    """A streamlet's memory limit."""
    akka_runner_java_opts: str = ""
    """Replaces a streamlet's usual `JAVA_OPTS`."""
