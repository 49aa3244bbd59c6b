"""The overlay in which cert-manager makes the webhooks' certificate."""

from kubewright.codegen.deployment import placed
from kubewright.manager.names import WebhookNames
from kubewright.model.base import Json
from kubewright.project.registry import Project
from kubewright.text import yamlio


def _variable(project: Project, word: str) -> str:
    """It has the project's name, since all that one build takes in share their variables."""
    return f"{project.name}_{word}".upper().replace("-", "_")


def certificates(project: Project) -> list[Json]:
    """A long-lived CA, so that renewing the serving certificate leaves `caBundle` as it is."""
    name = project.object_name

    def made(kind: str, role: str, spec: Json) -> Json:
        return placed(project, "cert-manager.io/v1", kind, role, spec=spec)

    authority = {"isCA": True, "commonName": name("ca"), "secretName": name("ca"), "duration": "87600h"}
    serving = {
        "dnsNames": [f"$({_variable(project, 'service')}).$({_variable(project, 'namespace')}).svc"],
        "secretName": name("serving-cert"),
    }
    return [
        made("Issuer", "selfsigned", {"selfSigned": {}}),
        made("Certificate", "ca", authority | {"issuerRef": {"name": name("selfsigned")}}),
        made("Issuer", "ca", {"ca": {"secretName": name("ca")}}),
        made("Certificate", "serving-cert", serving | {"issuerRef": {"name": name("ca")}}),
    ]


def patches(project: Project) -> list[Json]:
    """They mount the certificate, and have cert-manager set each `caBundle`."""
    pod = "/spec/template/spec"
    additions = {
        f"{pod}/containers/0/args/-": "--webhook-cert-path=/certs",
        f"{pod}/containers/0/volumeMounts/-": {"name": "certs", "mountPath": "/certs", "readOnly": True},
        f"{pod}/volumes/-": {"name": "certs", "secret": {"secretName": project.object_name("serving-cert")}},
    }
    mount = [{"op": "add", "path": path, "value": value} for path, value in additions.items()]
    made: list[Json] = [{"target": {"kind": "Deployment"}, "patch": yamlio.dump(mount)}]
    source = f"$({_variable(project, 'namespace')})/$({_variable(project, 'certificate')})"
    for kind, name in WebhookNames.of(project).bundle_holders(project):
        holder = kind.new(name, annotations={"cert-manager.io/inject-ca-from": source})
        made.append({"patch": yamlio.dump(holder)})
    return made


def variables(project: Project) -> list[Json]:
    """Names that are part of a longer text.

    Kustomize calls `vars` deprecated. But they get their values last, while `replacements` would get theirs
    before an overlay of this one has renamed anything.
    """
    service = {"apiVersion": "v1", "kind": "Service", "name": WebhookNames.of(project).service}
    certificate = {
        "apiVersion": "cert-manager.io/v1",
        "kind": "Certificate",
        "name": project.object_name("serving-cert"),
    }
    return [
        {"name": _variable(project, word), "objref": source, "fieldref": {"fieldPath": f"metadata.{field}"}}
        for word, source, field in (
            ("service", service, "name"),
            ("namespace", service, "namespace"),
            ("certificate", certificate, "name"),
        )
    ]


def references() -> Json:
    """Where cert-manager's objects hold names, which kustomize does not know by itself."""
    certificate = {"group": "cert-manager.io", "kind": "Certificate"}
    issuer = {"group": "cert-manager.io", "kind": "Issuer"}
    return {
        "nameReference": [issuer | {"fieldSpecs": [certificate | {"path": "spec/issuerRef/name"}]}],
        "varReference": [certificate | {"path": "spec/dnsNames"}],
    }
