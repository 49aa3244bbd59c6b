from apis.cloudflow.v1alpha1 import rules
from apis.cloudflow.v1alpha1.cloudflowapplication import AKKA, CloudflowApplication
from kubewright import Review, Webhook


class CloudflowApplicationWebhook(Webhook[CloudflowApplication]):
    """Reads no Secret, since the CLI writes the object first. Defaults are never stored."""

    async def validate(
        self, app: CloudflowApplication, old: CloudflowApplication | None, review: Review
    ) -> None:
        if old and old.spec.to_json() == app.spec.to_json():
            return
        rules.check(app, review)  # app_id cannot change, because it must equal the name
        described = {streamlet.name for streamlet in app.spec.streamlets}
        for index, deployment in enumerate(app.spec.deployments):
            if deployment.streamlet not in described:
                review.warn(f"spec.deployments[{index}] has no entry in spec.streamlets")
            if deployment.runtime not in (AKKA, "flink", "spark"):
                review.warn(f"spec.deployments[{index}].runtime is unknown, so nothing runs it")
