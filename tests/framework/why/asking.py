"""Runs `kubewright why` in this process, as one user or another."""

import base64
import json
import secrets
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID
from typer.testing import CliRunner

from kubewright import Kind
from kubewright.cli.why.command import app
from kubewright.codegen.rbac import RBAC
from kubewright.testing import eventually

WIDGETS = {"apiGroups": ["test.kubewright.io"], "resources": ["widgets"], "verbs": ["get"]}
CONFIG_MAPS = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}


class Why:
    def __init__(self, kubeconfig, namespace):
        self.flags = [f"--kubeconfig={kubeconfig}", "-n", namespace]

    def text(self, *arguments):
        return CliRunner().invoke(app, [*self.flags, *arguments], catch_exceptions=False).stdout

    def json(self, *arguments):
        return json.loads(self.text(*arguments, "-o", "json"))

    def controller(self, target):
        (controller,) = self.json(target)["controllers"]
        return controller


def grant(kube, subject, *rules):
    """Returns once the API server goes by it."""
    name = f"why-{secrets.token_hex(3)}"
    kube.create(Kind(f"{RBAC}/v1", "Role").new(name, rules=list(rules)))
    role = {"apiGroup": RBAC, "kind": "Role", "name": name}
    kube.create(Kind(f"{RBAC}/v1", "RoleBinding").new(name, roleRef=role, subjects=[subject]))
    who = {"groups": [subject["name"]]} if subject["kind"] == "Group" else {"user": subject["name"]}
    wanted = {"namespace": kube.namespace, "verb": rules[0]["verbs"][0], "group": rules[0]["apiGroups"][0]}
    wanted |= {"resource": rules[0]["resources"][0], "name": rules[0].get("resourceNames", [""])[0]}
    review = {"spec": who | {"resourceAttributes": wanted}}
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    eventually(lambda: kube.request("POST", path, review)["status"]["allowed"])


def account(kube, name):
    return {"kind": "User", "name": f"system:serviceaccount:{kube.namespace}:{name}"}


def as_account(cluster, kube, name, *rules):
    """`why` for a new ServiceAccount that has these rights in the test's namespace."""
    token = cluster.account_token(name, kube.namespace)
    if rules:
        grant(kube, account(kube, name), *rules)
    return Why(cluster.write_kubeconfig(f"{kube.namespace}-{name}", cluster.config(token)), kube.namespace)


class Authority:
    """Issues client certificates with the user and groups in the subject, and little else."""

    def __init__(self):
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "kubernetes")])
        self.pem = self._sign(self._name, self._key, is_authority=True)

    def user(self, name, *groups):
        """A kubeconfig's `user` section."""
        key = ec.generate_private_key(ec.SECP256R1())
        subject = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
        certificate = self._sign(x509.Name([*subject, x509.NameAttribute(NameOID.COMMON_NAME, name)]), key)
        form = serialization.PrivateFormat.TraditionalOpenSSL
        private = key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())
        return {
            "client-certificate-data": base64.b64encode(certificate).decode(),
            "client-key-data": base64.b64encode(private).decode(),
        }

    def _sign(self, subject, key, is_authority=False):
        now, day = datetime.now(UTC), timedelta(days=1)
        builder = x509.CertificateBuilder(
            self._name, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        builder = builder.add_extension(x509.BasicConstraints(is_authority, None), True)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
