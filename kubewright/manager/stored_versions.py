"""Keeps a new manager from replacing the one that converts the stored objects.

The API server refuses a CRD that drops a stored version, but `kubectl apply`, `helm rollback` and GitOps
tools go on to the Deployment. A pod that stops here is never ready, so the rollout stalls with the old pods.
"""

import asyncio

import structlog

from kubewright.client.client import Client
from kubewright.client.errors import ApiError
from kubewright.manager.names import CRD, WebhookNames
from kubewright.manager.options import Options
from kubewright.model.errors import InputError
from kubewright.project.registry import Project, Registration

log = structlog.get_logger()


async def refuse_unconvertible_versions(client: Client, project: Project, options: Options) -> None:
    """Raises if a CRD has this installation convert a stored version that the project does not have."""
    service = {"namespace": client.config.namespace, "name": WebhookNames.of(project, options).service}
    problems = await asyncio.gather(*(_problem(client, family, service) for family in project.defined))
    if any(problems):
        raise InputError("\n".join(filter(None, problems)))


async def _problem(client: Client, family: list[Registration], service: dict[str, str]) -> str:
    kind = family[0].kind
    try:
        crd = await client.get(CRD, ("", kind.resource))
    except ApiError as error:
        log.warning("cannot check the stored versions", crd=kind.resource, error=str(error))
        return ""
    if not crd:
        return ""
    conversion = crd["spec"].get("conversion", {}).get("webhook", {})
    if not service.items() <= conversion.get("clientConfig", {}).get("service", {}).items():
        return ""
    known = {each.kind.version for each in family}
    unknown = [version for version in crd["status"]["storedVersions"] if version not in known]
    if not unknown:
        return ""
    return (
        f"CRD {kind.resource} has objects stored in {', '.join(unknown)}, which this manager cannot convert. "
        f"Deploy one that has that version and stores another, and run `kubewright migrate {kind.name}`."
    )
