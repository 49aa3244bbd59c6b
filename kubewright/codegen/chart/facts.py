"""The chart's `project.yaml`: what its templates need to know of the project."""

from collections.abc import Iterable
from dataclasses import replace

from kubewright.admission import webhook
from kubewright.cache.access import Access, Permission
from kubewright.codegen import monitoring, rbac
from kubewright.codegen.config import manifests
from kubewright.codegen.deployment import PROBES, plain_settings
from kubewright.codegen.webhooks import webhook_configurations
from kubewright.controller import base
from kubewright.model.base import Json
from kubewright.model.kinds import BUILT_IN_GROUPS, Kind
from kubewright.model.objects import kind_of
from kubewright.project.registry import Project

_JOB, _NAMESPACE = "RELEASE_JOB", "RELEASE_NAMESPACE"
"""The templates put the release's own in their place."""
_FIXED_ROLES = ("leader-election-role", "metrics-auth-role", "metrics-reader", "why")
"""Those whose rules depend on neither the kinds nor the names."""


def project_facts(project: Project) -> Json:
    generated = [obj for file in manifests(project)["rbac"].values() for obj in file]
    rules = {obj["metadata"]["name"]: obj["rules"] for obj in generated if "rules" in obj}
    return {
        "kinds": [_kind_facts(project, name) for name in project.kinds],
        "roles": {role: rules[project.object_name(role)] for role in _FIXED_ROLES},
        "probes": PROBES,
        "requiredSettings": [each.variable for each in plain_settings(project) if each.required],
        "secretSettings": [
            {"variable": each.variable, "required": each.required} for each in project.settings if each.secret
        ],
        "endpoints": monitoring.endpoints(_JOB),
        "alerts": monitoring.rule_groups(project, _JOB, _NAMESPACE),
    }


def _kind_facts(project: Project, name: str) -> Json:
    part = project.only([name])
    defined = [each.kind for each in part.registrations if each.model]
    accesses = _accesses(part)
    needs = _needs(project, name)
    edits = _among_the_defined(project, [kind for access in accesses for kind in access.edited])
    in_namespaces, in_the_cluster = _by_scope(part, accesses)
    return {
        "name": name,
        "crd": _crd_facts(defined) if defined else None,
        "converted": [each.kind.resource for each in part.registrations if each.conversions],
        "sees": sorted({controller.sees for controller in part.controllers.values()}),
        "clusterScoped": any(
            not base.access_of(each).primary.namespaced for each in part.controllers.values()
        ),
        "needs": needs,
        "edits": [other for other in edits if other not in (name, *needs)],
        "rules": rbac.rules(in_namespaces),
        "clusterRules": rbac.rules(in_the_cluster),
        "userRoles": [
            {"name": role["metadata"]["name"].removeprefix(f"{project.name}-"), "rules": role["rules"]}
            for role in (rbac.user_roles(project, defined[0]) if defined else ())
        ],
        **_webhooks(project, part),
    }


def _crd_facts(versions: list[Kind]) -> Json:
    kind = versions[0]
    return {
        "name": kind.resource,
        "group": kind.group,
        "kind": kind.name,
        "scope": "Namespaced" if kind.namespaced else "Cluster",
        "versions": [each.version for each in versions],
    }


def _accesses(part: Project) -> list[Access]:
    found = [webhook.access_of(hook.webhook) for hook in part.hooks]
    for controller in part.controllers.values():
        found.append(base.access_of(controller))
        found += [Access(controller.__name__, watch.kind) for watch in controller.watches]
    return found


def _needs(project: Project, name: str) -> list[str]:
    """The kinds whose objects this one makes or reads, and theirs in turn.

    A webhook or a `finalize` that reads an absent kind fails, so that objects cannot be made or deleted.
    """
    found = [name]
    for each in found:
        accesses = _accesses(project.only([each]))
        used = [kind for access in accesses for kind in (access.primary, *access.owned, *access.read)]
        found.extend([other for other in _among_the_defined(project, used) if other not in found])
    return found[1:]


def _among_the_defined(project: Project, kinds: Iterable[Kind]) -> list[str]:
    """The names of those kinds whose CRDs the chart has."""
    resources = {kind.resource for kind in kinds}
    return [
        name
        for name, family in project.kinds.items()
        if any(each.model and each.kind.resource in resources for each in family)
    ]


def _by_scope(part: Project, accesses: list[Access]) -> tuple[list[Permission], list[Permission]]:
    """The rights that a RoleBinding can give, and those that only a ClusterRoleBinding can."""
    kinds = [Kind(f"{group}/v1".lstrip("/"), name) for name, group in BUILT_IN_GROUPS.items()]
    kinds += [kind_of(form) for access in accesses for form in access.forms]
    cluster_scoped = {(kind.group, kind.plural) for kind in kinds if not kind.namespaced}
    in_namespaces, in_the_cluster = [], []
    for permission in rbac.manager_permissions(part):
        for resource in permission.resources:
            single = replace(permission, resources=[resource])
            if resource.startswith("/") or (permission.group, resource.partition("/")[0]) in cluster_scoped:
                in_the_cluster.append(single)
            else:
                in_namespaces.append(single)
    return in_namespaces, in_the_cluster


def _webhooks(project: Project, part: Project) -> dict[str, list[Json]]:
    """Taken from the whole project's, since a webhook's name depends on the others'."""
    paths = {hook.path for hook in part.hooks}
    found: dict[str, list[Json]] = {"mutating": [], "validating": []}
    for configuration in webhook_configurations(
        project, lambda path: {"service": {"path": path}}, _NAMESPACE
    ):
        word = configuration["kind"].removesuffix("WebhookConfiguration").lower()
        found[word] = [
            hook for hook in configuration["webhooks"] if hook["clientConfig"]["service"]["path"] in paths
        ]
    return found
