"""Admission rules that the OpenStack kinds share."""

from apis.common.types import TopologyRef
from kubewright import FieldErrors, Review, check_dns_label

_LONGEST_NAME = 52
"""A StatefulSet's pods carry its name plus an 11-character suffix in a label, which holds 63."""


def check_name(name: str, errors: FieldErrors) -> None:
    errors.invalid(f"metadata.name[{name}]", check_dns_label(name, _LONGEST_NAME))


def warn_of_long_name(name: str, suffix: str, review: Review) -> None:
    """For a kind whose StatefulSet has `suffix` after the object's name."""
    if len(name) > (limit := _LONGEST_NAME - len(suffix)):
        review.warn(
            f"metadata.name is over {limit} characters: Kubernetes may refuse its pods' revision label"
        )


def check_topology_ref(reference: TopologyRef | None, namespace: str, errors: FieldErrors) -> None:
    if reference and reference.namespace not in ("", namespace):
        errors.invalid("spec.topologyRef.namespace", "Customizing namespace field is not supported")
