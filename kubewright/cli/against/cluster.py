"""The CRDs that a cluster has of a project."""

from kubewright.cli.against.baseline import Baseline
from kubewright.client.client import Client
from kubewright.client.config import Config
from kubewright.client.errors import ApiError
from kubewright.codegen.crd import PROJECT_ANNOTATION
from kubewright.manager.names import CRD
from kubewright.model.base import Json
from kubewright.model.errors import InputError


async def read_cluster(config: Config, project_name: str, wanted: list[Json]) -> Baseline:
    """Those that bear the project's name, and those that have the name or the kind of one of `wanted`."""
    baseline = Baseline(f"the cluster at {config.server}")
    names = {crd["metadata"]["name"] for crd in wanted}
    kinds = {_group_and_kind(crd) for crd in wanted}
    groups = {group for group, _ in kinds}
    try:
        candidates = await _candidates(config, project_name, groups)
    except ApiError as error:
        raise InputError(f"--against cluster: cannot read the CRDs of {config.server}: {error}") from None
    for crd in candidates:
        name = crd["metadata"]["name"]
        if _project_of(crd) == project_name or name in names or _group_and_kind(crd) in kinds:
            baseline.crds.append(crd)
        elif _project_of(crd) is None:  # other operators may share a group
            baseline.notes.append(f"{name} does not say which project it is from, and was not compared")
    if not baseline.crds:
        baseline.notes.append(f"{baseline.name} has no CRD of this project")
    return baseline


async def _candidates(config: Config, project_name: str, groups: set[str]) -> list[Json]:
    """Only these are read in full, since all the CRDs of a cluster can be a hundred megabytes."""
    found = []
    async with Client(config) as client:
        listed = [item async for page in client.pages(CRD, metadata_only=True) for item in page["items"]]
        for item in listed:
            name = item["metadata"]["name"]
            if _project_of(item) == project_name or name.partition(".")[2] in groups:
                found.append(await client.get(CRD, ("", name)))
    return [crd for crd in found if crd]


def _project_of(crd: Json) -> str | None:
    annotations: dict[str, str] = crd["metadata"].get("annotations") or {}
    return annotations.get(PROJECT_ANNOTATION)


def _group_and_kind(crd: Json) -> tuple[str, str]:
    return crd["spec"]["group"], crd["spec"]["names"]["kind"]
