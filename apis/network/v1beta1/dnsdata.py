from apis.common.backup import backup_labels
from apis.common.conditions import READY_COLUMNS, Condition
from apis.network.v1beta1.types import API_VERSION
from kubewright import Int64, Model, Resource, omitempty


class Host(Model):
    """One line of a hosts file."""

    ip: str
    """The address."""
    hostnames: list[str]
    """The names that resolve to it."""


class DNSDataSpec(Model):
    """The records, and who serves them."""

    hosts: list[Host] = omitempty(list)
    """The records."""
    dns_data_label_selector_value: str = "dnsdata"
    """Each DNSMasq of the namespace with this value, in any case, serves the records."""


class DNSDataStatus(Model):
    """The state of the hosts file."""

    conditions: list[Condition] = omitempty(list)
    """Ready first, then the others by type."""
    observed_generation: Int64 = omitempty(0)
    """The generation that this status describes."""
    hash: str = omitempty("")
    """Changes with the file's content."""


class DNSData(
    Resource[DNSDataSpec, DNSDataStatus],
    api_version=API_VERSION,
    columns=READY_COLUMNS,
    labels=backup_labels(20),
):
    """Host records for DNSMasq servers."""
