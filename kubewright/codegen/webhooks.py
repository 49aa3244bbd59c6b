"""Webhook configurations."""

from collections import Counter

from kubewright.admission.webhook import timeout_of
from kubewright.codegen.crd import ClientConfig
from kubewright.model.base import Json
from kubewright.model.objects import to_json
from kubewright.project.registry import Hook, Project


def webhook_configurations(project: Project, client_config: ClientConfig, namespace: str) -> list[Json]:
    configurations = []
    for word, mutating in (("mutating", True), ("validating", False)):
        hooks = [hook for hook in project.hooks if hook.mutating == mutating]
        stems = [f"{word[0]}{hook.kind.name.lower()}-{hook.kind.version}" for hook in hooks]
        uses = Counter(stems)
        names = [
            f"{s}.{hook.kind.group or 'core'}" if uses[s] > 1 else s
            for s, hook in zip(stems, hooks, strict=True)
        ]
        configurations += [
            {
                "apiVersion": "admissionregistration.k8s.io/v1",
                "kind": f"{word.title()}WebhookConfiguration",
                "metadata": {"name": project.object_name(f"{word}-webhook-configuration")},
                "webhooks": [
                    {
                        "name": f"{name}.kb.io",
                        "clientConfig": client_config(hook.path),
                        **_rule(project, hook, namespace),
                    }
                    for name, hook in zip(names, hooks, strict=True)
                ],
            }
        ] * bool(hooks)
    return configurations


def _rule(project: Project, hook: Hook, namespace: str) -> Json:
    cls, kind = hook.webhook, hook.kind
    operations = ["CREATE", "UPDATE"] + ["DELETE"] * (not hook.mutating and cls.overrides("validate_delete"))
    selector = cls.namespace_selector
    if selector is None and not any(each.model and each.kind == kind for each in project.registrations):
        # Otherwise a manager that is down could block the very objects that would bring it back.
        spared = {
            "key": "kubernetes.io/metadata.name",
            "operator": "NotIn",
            "values": ["kube-system", namespace],
        }
        selector = {"matchExpressions": [spared]}
    scope = {"apiGroups": [kind.group], "apiVersions": [kind.version], "resources": [kind.plural]}
    conditions = [{"name": name, "expression": text} for name, text in cls.match_conditions.items()]
    rule: Json = to_json(
        {
            "rules": [scope | {"operations": operations}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": cls.failure_policy,
            "timeoutSeconds": timeout_of(cls),
            "namespaceSelector": selector,
            "objectSelector": cls.object_selector,
            "matchConditions": conditions or None,
        }
    )
    return rule
