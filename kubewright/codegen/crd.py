"""CustomResourceDefinitions, from the models of each kind's versions."""

from collections.abc import Callable
from typing import Any

from kubewright.codegen.kstatus import mark_unobserved
from kubewright.codegen.schema import compile_schema
from kubewright.model.base import Json
from kubewright.model.errors import InputError
from kubewright.model.objects import to_json
from kubewright.model.resource import Resource
from kubewright.project.registry import CONVERT_PATH, Project, Registration

PROJECT_ANNOTATION = "kubewright.io/project"
"""Tells a project's CRD in a cluster from others of its group, also once the project has dropped the kind."""

ClientConfig = Callable[[str], Json]
"""Given a URL path, says how the API server reaches it."""


def build_crds(project: Project, client_config: ClientConfig) -> list[Json]:
    crds, problems = [], []
    for family in project.defined:
        try:
            crds.append(_crd(project.name, family, client_config))
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError("\n".join(problems))
    return crds


def _storage(family: list[Registration]) -> Registration:
    """The version that says so, else the hub, else the first that PROJECT lists."""
    chosen = [each for each in family if each.model and each.model.__definition__.storage]
    if len(chosen) > 1:
        raise InputError(f"{family[0].kind.name}: only one version may have storage=True")
    return next(iter(chosen or [each for each in family if each.conversions] or family))


def _crd(project_name: str, family: list[Registration], client_config: ClientConfig) -> Json:
    stored = _storage(family)
    assert stored.model
    kind, definition = stored.kind, stored.model.__definition__
    conversion = {"clientConfig": client_config(CONVERT_PATH), "conversionReviewVersions": ["v1"]}
    converts = any(each.conversions for each in family)
    crd: Json = to_json(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {
                "name": kind.resource,
                "labels": dict(definition.labels) or None,
                "annotations": {**definition.annotations, PROJECT_ANNOTATION: project_name},
            },
            "spec": {
                "group": kind.group,
                "names": {
                    "kind": kind.name,
                    "listKind": f"{kind.name}List",
                    "plural": kind.plural,
                    "singular": definition.singular or kind.name.lower(),
                    "shortNames": list(definition.short_names) or None,
                    "categories": list(definition.categories) or None,
                },
                "scope": "Namespaced" if kind.namespaced else "Cluster",
                "conversion": {"strategy": "Webhook", "webhook": conversion} if converts else None,
            },
        }
    )
    crd["spec"]["versions"] = [_version(each.model, each is stored) for each in family if each.model]
    mark_unobserved(crd, family)
    return crd


def _version(model: type[Resource[Any, Any]], storage: bool) -> Json:
    try:
        schema = compile_schema(model)
    except InputError as error:
        source = model.__module__.replace(".", "/") + ".py"
        raise InputError("\n".join(f"{source}: {line}" for line in str(error).splitlines())) from None
    given, scale = model.__definition__, model.__definition__.scale
    has_status = (
        "status" in schema["properties"] if given.status_subresource is None else given.status_subresource
    )
    subresources = {
        "status": {} if has_status else None,
        "scale": scale
        and {
            "specReplicasPath": scale.spec_replicas,
            "statusReplicasPath": scale.status_replicas,
            "labelSelectorPath": scale.label_selector,
        },
    }
    columns = [
        {"name": c.name, "type": c.type, "jsonPath": c.path}
        | {"description": c.description, "priority": c.priority, "format": c.format}
        for c in given.columns
    ]
    version: Json = to_json(
        {
            "name": model.__kind__.version,
            "served": given.served,
            "storage": storage,
            "deprecated": bool(given.deprecated) or None,
            "deprecationWarning": given.deprecated if isinstance(given.deprecated, str) else None,
            "subresources": to_json(subresources) or None,
            "additionalPrinterColumns": columns or None,
            "selectableFields": [{"jsonPath": path} for path in given.selectable_fields] or None,
        }
    )
    return version | {"schema": {"openAPIV3Schema": schema}}
