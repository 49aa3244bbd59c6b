"""What a valid NFSProvisioner is. Admission and the controller both ask."""

import re
from pathlib import PurePosixPath

from apis.nfsprovisioner.settings import NFSSettings
from apis.nfsprovisioner.v1alpha1.nfsprovisioner import NFSProvisioner, NFSProvisionerSpec
from kubewright import FieldErrors, Quantity, check_dns_subdomain, check_label_key, check_label_value

_PULL_POLICIES = ("Always", "IfNotPresent", "Never")
_SEGMENT = r"[a-z0-9]++(?:(?:\.|__?|-++)[a-z0-9]++)*+"
_IMAGE = re.compile(
    rf"(?:[A-Za-z0-9][A-Za-z0-9.-]*(?::\d+)?/)?{_SEGMENT}(?:/{_SEGMENT})*(?::\w[\w.-]{{0,127}})?(?:@sha256:[0-9a-f]{{64}})?",
    re.ASCII,
)


def sources(spec: NFSProvisionerSpec) -> dict[str, str]:
    return {"hostPathDir": spec.host_path_dir, "pvc": spec.pvc, "scForNFSPvc": spec.sc_for_nfs_pvc}


def size_of(spec: NFSProvisionerSpec) -> Quantity | None:
    try:
        return Quantity(spec.storage_size)
    except ValueError:
        return None


def check(nfs: NFSProvisioner, errors: FieldErrors) -> None:
    spec = nfs.spec
    if len(nfs.name) > 63:
        errors.invalid("metadata.name", "must be no more than 63 characters, since it becomes a label value")
    chosen = [field for field, value in sources(spec).items() if value]
    for field in chosen if len(chosen) > 1 else ():
        errors.forbidden(f"spec.{field}", f"only one of {', '.join(chosen)} may be set")
    if spec.storage_size and not ((size := size_of(spec)) and size.value > 0):
        errors.invalid(
            "spec.storageSize", f"{spec.storage_size!r} is not a quantity above zero, such as 10Gi"
        )
    for field, name in {
        "scForNFS": spec.sc_for_nfs,
        "pvc": spec.pvc,
        "scForNFSPvc": spec.sc_for_nfs_pvc,
    }.items():
        errors.invalid(f"spec.{field}", check_dns_subdomain(name) if name else None)
    if spec.sc_for_nfs_pvc == spec.class_name:
        errors.invalid("spec.scForNFSPvc", "must differ from scForNFS, or the server would wait on itself")
    if spec.host_path_dir:
        errors.invalid("spec.hostPathDir", _check_host_path(PurePosixPath(spec.host_path_dir)))
    for key, value in spec.node_selector.items():
        errors.invalid(f"spec.nodeSelector[{key}]", check_label_key(key) or check_label_value(value))
    if image := spec.nfs_image_configuration:
        if image.image and not _IMAGE.fullmatch(image.image):
            errors.invalid(
                "spec.nfsImageConfiguration.image", "must be [host[:port]/]path[:tag][@sha256:digest]"
            )
        if image.image_pull_policy not in ("", *_PULL_POLICIES):
            errors.unsupported(
                "spec.nfsImageConfiguration.imagePullPolicy", f"must be one of {', '.join(_PULL_POLICIES)}"
            )


def _check_host_path(path: PurePosixPath) -> str | None:
    if not path.is_absolute() or ".." in path.parts or len(path.parts) == 1:
        return "must be an absolute path below the root, with no '..'"
    allowed = NFSSettings.current().nfs_allowed_host_paths
    if allowed and not any(path.is_relative_to(folder) for folder in allowed):
        return f"must be in one of {', '.join(allowed)}"
    return None


def clash(nfs: NFSProvisioner, other: NFSProvisioner) -> tuple[str, str] | None:
    """The field, and the cause, if both objects cannot run."""
    rival = f"NFSProvisioner {other.namespace}/{other.name}"
    if other.namespace == nfs.namespace:
        return (
            None
            if other.name == nfs.name
            else ("metadata.namespace", f"{rival} already serves this namespace")
        )
    if other.spec.class_name == nfs.spec.class_name:
        return "spec.scForNFS", f"{rival} already publishes StorageClass {nfs.spec.class_name}"
    return None
