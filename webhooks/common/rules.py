"""Admission rules that the OpenStack kinds share."""

from apis.common.types import TopologyRef
from kubewright import FieldErrors, check_dns_label

_LONGEST_NAME = 52
"""A StatefulSet's pods carry its name plus an 11-character suffix in a label, which holds 63."""


def check_name(name: str, errors: FieldErrors) -> None:
    errors.invalid(f"metadata.name[{name}]", check_dns_label(name, _LONGEST_NAME))


def check_topology_ref(reference: TopologyRef | None, namespace: str, errors: FieldErrors) -> None:
    if reference and reference.namespace not in ("", namespace):
        errors.invalid("spec.topologyRef.namespace", "Customizing namespace field is not supported")
