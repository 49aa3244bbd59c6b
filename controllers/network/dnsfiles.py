"""The text files that dnsmasq reads, each in a ConfigMap under the ConfigMap's own name."""

from collections.abc import Mapping
from typing import Any

from controllers.common.kinds import CONFIG_MAP
from controllers.common.pods import owner_labels
from kubewright import Json, Resource, Terminal, check_label_value

GROUP = "dnsmasq.openstack.org"
HOSTS_LABEL = "dnsmasqhosts"


def has_line_break(text: str) -> bool:
    return "\n" in text or "\r" in text


def text_file(owner: Resource[Any, Any], field: str, lines: list[str], labels: Mapping[str, str]) -> Json:
    """Each line stands for the item of `field` with the same index."""
    for index, line in enumerate(lines):
        if has_line_break(line):
            raise Terminal(f"{field}[{index}] contains a line break")
    # A name can be too long for a label.
    ours = {key: value for key, value in owner_labels(owner, GROUP).items() if not check_label_value(value)}
    text = "".join(f"{line}\n" for line in lines)
    return CONFIG_MAP.new(owner.name, labels={**ours, **labels}, data={owner.name: text})
