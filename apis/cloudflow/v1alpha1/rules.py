"""What a spec must satisfy. Admission checks it, and the controller again."""

import re

from apis.cloudflow.names import check_topic_name
from apis.cloudflow.v1alpha1.cloudflowapplication import (
    AKKA,
    METRICS_PORT,
    CloudflowApplication,
    CloudflowApplicationSpec,
    Deployment,
    VolumeMount,
)
from kubewright import FieldErrors, check_dns_label, check_dns_subdomain, check_label_value

_LONGEST_NAME = 253


def check(app: CloudflowApplication, errors: FieldErrors) -> None:
    spec = app.spec
    mismatch = None if spec.app_id == app.name else "must equal metadata.name"
    errors.invalid("spec.app_id", check_dns_label(spec.app_id) or mismatch)
    if spec.version and not re.fullmatch(r"[-+]?[0-9]+", spec.version):
        errors.invalid("spec.version", "must be an integer")
    if " " in spec.library_version:
        errors.invalid("spec.library_version", "must have no space")
    if spec.service_account:
        errors.invalid("spec.service_account", check_dns_subdomain(spec.service_account))
    for index, deployment in enumerate(spec.deployments):
        _check_deployment(deployment, f"spec.deployments[{index}]", errors)
    _check_names(spec, errors)
    run_here = {each.streamlet for each in spec.deployments if each.runtime == AKKA}
    seen = set()
    for index, streamlet in enumerate(spec.streamlets):
        path = f"spec.streamlets[{index}]"
        if not streamlet.name:
            errors.required(f"{path}.name")
        elif streamlet.name in seen:
            errors.duplicate(f"{path}.name", streamlet.name)
        seen.add(streamlet.name)
        mounts = streamlet.descriptor.volume_mounts if streamlet.descriptor else []
        _check_mounts(mounts, f"{path}.descriptor", errors, need_claims=streamlet.name in run_here)


def _check_deployment(deployment: Deployment, path: str, errors: FieldErrors) -> None:
    errors.invalid(f"{path}.streamlet_name", check_label_value(deployment.streamlet))
    errors.invalid(f"{path}.secret_name", check_dns_subdomain(deployment.secret))
    if not deployment.image.strip():
        errors.required(f"{path}.image")
    if (deployment.replicas or 0) < 0:
        errors.invalid(f"{path}.replicas", "must be 0 or more")
    if endpoint := deployment.endpoint:
        if not 1 <= endpoint.port <= 65535:
            errors.invalid(f"{path}.endpoint.container_port", "must be from 1 to 65535")
        elif endpoint.port == METRICS_PORT and deployment.runtime == AKKA:
            errors.invalid(f"{path}.endpoint.container_port", "is the metrics port")
    for port, mapping in deployment.port_mappings.items():
        errors.invalid(f"{path}.port_mappings[{port}].id", check_topic_name(mapping.id))
        if mapping.cluster:
            errors.invalid(f"{path}.port_mappings[{port}].cluster", check_dns_label(mapping.cluster))
    _check_mounts(deployment.volume_mounts or [], path, errors, need_claims=False)


def _check_mounts(mounts: list[VolumeMount], path: str, errors: FieldErrors, *, need_claims: bool) -> None:
    for index, mount in enumerate(mounts):
        if mount.access_mode not in ("ReadWriteMany", "ReadOnlyMany"):
            errors.invalid(
                f"{path}.volume_mounts[{index}].access_mode", "must be ReadWriteMany or ReadOnlyMany"
            )
        if need_claims and not mount.pvc_name:
            errors.required(f"{path}.volume_mounts[{index}].pvc_name")


def _check_names(spec: CloudflowApplicationSpec, errors: FieldErrors) -> None:
    taken: set[tuple[str, str]] = set()
    for index, deployment in enumerate(spec.deployments):
        derived = [
            ("name", "pod", deployment.pod_name),
            ("streamlet_name", "streamlet", deployment.streamlet),
        ]
        # Each Service's name is made from all of app_id, and one this long has been refused already.
        if deployment.endpoint and len(spec.app_id) <= _LONGEST_NAME:
            derived.append(("endpoint", "Service", spec.service_of(deployment)))
        for field, what, name in derived:
            path = f"spec.deployments[{index}].{field}"
            if not name:
                errors.invalid(path, f"gives an empty {what} name")
            elif (what, name) in taken:
                errors.duplicate(path, f"another deployment also gives the {what} name {name}")
            elif what == "Service" and not name[0].isalpha():
                errors.invalid(path, f"the Service name {name} must start with a letter")
            taken.add((what, name))
