"""The objects through which the API server reaches a manager's webhooks."""

from dataclasses import dataclass

from kubewright.manager.options import Options
from kubewright.model.kinds import Kind
from kubewright.project.registry import Project

CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")
MUTATING = Kind("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration")
VALIDATING = Kind("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration")


@dataclass(frozen=True)
class WebhookNames:
    """What one installation calls them. An overlay or Helm may rename each, and then tells the manager."""

    service: str
    mutating: str
    validating: str

    @classmethod
    def of(cls, project: Project, options: Options | None = None) -> "WebhookNames":
        """Without `options`, the names in `config/`."""
        given, usual = options or Options(), project.object_name
        return cls(
            service=given.webhook_cert_service or usual("webhook-service"),
            mutating=given.webhook_mutating_configuration or usual("mutating-webhook-configuration"),
            validating=given.webhook_validating_configuration or usual("validating-webhook-configuration"),
        )

    def bundle_holders(self, project: Project) -> list[tuple[Kind, str]]:
        """The objects that have a `caBundle` for this project's webhooks."""
        holders = []
        if any(hook.mutating for hook in project.hooks):
            holders.append((MUTATING, self.mutating))
        if any(not hook.mutating for hook in project.hooks):
            holders.append((VALIDATING, self.validating))
        return holders + [(CRD, each.kind.resource) for each in project.registrations if each.conversions]
