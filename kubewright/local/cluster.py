"""A local control plane with a simulated node, and a project installed in it."""

import base64
import contextlib
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from kubewright.client.errors import ApiError, Conflict, NotFound
from kubewright.codegen.crd import ClientConfig, build_crds
from kubewright.codegen.rbac import manager_rbac
from kubewright.codegen.webhooks import webhook_configurations
from kubewright.local.control_plane import ControlPlane
from kubewright.local.kube import Kube, condition
from kubewright.local.node import SimulatedNode
from kubewright.local.processes import free_port
from kubewright.local.waiting import eventually
from kubewright.model.base import Json
from kubewright.model.errors import InputError
from kubewright.model.workloads import digest
from kubewright.project.registry import Project

MANAGER_NAMESPACE = "kubewright-system"
WEBHOOKS_OFF = "kubewright.io/webhooks-off"
"""Objects in a namespace with this label pass no webhook."""
_PROBE = "kubewright.io/probe"


class LocalCluster(ControlPlane):
    """A control plane on loopback with a simulated node. Enter it with `with`, then `install` a project."""

    node: SimulatedNode

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.webhook_port = free_port()
        self.webhook_certificates = folder / "webhook"
        self._bundle = base64.b64encode(self.issue("webhook").authority).decode()
        self._tokens: dict[str, str] = {}
        self._collected: set[str] | None = None

    def __enter__(self) -> Self:
        try:
            self.start()
            self.node = SimulatedNode(self.config())
            self.kube.create(
                {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": MANAGER_NAMESPACE}}
            )
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.node.stop()
        self.stop()

    def new_namespace(self, name: str = "", *, webhooks: bool = True) -> Kube:
        """A client for a fresh namespace."""
        metadata = {
            "name": name or f"test-{secrets.token_hex(5)}",
            "labels": {} if webhooks else {WEBHOOKS_OFF: ""},
        }
        self.kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        kube = self.kube.within(str(metadata["name"]))
        with contextlib.suppress(Conflict):  # so that a test need not wait for the controller manager
            kube.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})
        return kube

    def client_config(self, port: int | None = None) -> ClientConfig:
        return lambda path: {
            "url": f"https://127.0.0.1:{port or self.webhook_port}{path}",
            "caBundle": self._bundle,
        }

    def install_crds(self, crds: Iterable[Json], *, collect: bool = False) -> None:
        """Install CRDs, refusing any that draws a warning.

        With `collect`, the garbage collector knows them at once rather than within half a minute.
        """
        self._await_crds({self._apply_crd(crd, strict=True) for crd in crds}, collect)

    def _apply_crd(self, crd: Json, *, strict: bool) -> str:
        name: str = crd["metadata"]["name"]
        try:
            self.kube.apply(crd, fieldValidation="Strict" if strict else "Warn")
        except ApiError as error:
            raise InputError(f"the API server refused a CRD: {error}") from None
        if strict and self.kube.warnings:
            raise InputError(f"CRD {name}: {'; '.join(self.kube.warnings)}")
        return name

    def _await_crds(self, names: set[str], collect: bool) -> None:
        for name in names:
            self.kube.wait(
                "CustomResourceDefinition",
                name,
                lambda crd: condition(crd, "Established").get("status") == "True",
            )
        if collect and (self._collected is None or not names <= self._collected):
            self._collected = names | (self._collected or set())
            self.start_controllers()

    def install(self, project: Project, extra_crds: Sequence[Json] = ()) -> None:
        """Install the project's CRDs and webhook configurations. Its manager must serve `webhook_port`."""
        names = {self._apply_crd(crd, strict=True) for crd in build_crds(project, self.client_config())}
        # A warning about somebody else's CRD is nothing that the author could mend.
        names |= {self._apply_crd(crd, strict=False) for crd in extra_crds}
        self._await_crds(names, collect=True)
        self.install_webhooks(project)

    def install_webhooks(self, project: Project, port: int | None = None, namespace: str = "") -> None:
        """Returns once the API server calls them; given a `namespace`, only for objects there."""
        wanted = webhook_configurations(project, self.client_config(port), MANAGER_NAMESPACE)
        for word in ("mutating", "validating"):
            kind, name = (
                f"{word.title()}WebhookConfiguration",
                project.object_name(f"{word}-webhook-configuration"),
            )
            if configuration := next((each for each in wanted if each["kind"] == kind), None):
                self._activate(configuration, namespace)
            elif self.kube.find(kind, name):
                self.kube.delete(kind, name)

    def _activate(self, configuration: Json, namespace: str) -> None:
        limits: list[Json] = [{"key": WEBHOOKS_OFF, "operator": "DoesNotExist"}]
        if namespace:
            limits.append({"key": "kubernetes.io/metadata.name", "operator": "In", "values": [namespace]})
        for hook in configuration["webhooks"]:
            selector = hook.get("namespaceSelector", {})
            hook["namespaceSelector"] = selector | {
                "matchExpressions": selector.get("matchExpressions", []) + limits
            }
        # The server takes a configuration in whole, so once this extra hook fails a request, all are live.
        labels = {_PROBE: secrets.token_hex(8)}
        probe = {
            "name": "probe.kubewright.io",
            "clientConfig": self.client_config()("/probe"),
            "rules": [
                {
                    "apiGroups": [""],
                    "apiVersions": ["v1"],
                    "resources": ["podtemplates"],
                    "operations": ["CREATE"],
                }
            ],
            "objectSelector": {"matchLabels": labels},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }
        self.kube.apply(configuration | {"webhooks": [probe, *configuration["webhooks"]]})
        template = {"spec": {"containers": [{"name": "probe", "image": "none"}]}}
        body = {
            "apiVersion": "v1",
            "kind": "PodTemplate",
            "metadata": {"name": "probe", "labels": labels},
            "template": template,
        }

        def refused() -> bool:
            try:
                self.kube.create(body, dryRun="All")
            except ApiError as error:
                return "probe.kubewright.io" in str(error)
            return False

        eventually(refused, what="the API server has loaded the webhook configuration")

    def token_for(self, project: Project) -> str:
        """A token with the rights that the project's manifests grant its manager, and no others."""
        objects = [obj for file in manager_rbac(project, MANAGER_NAMESPACE).values() for obj in file]
        if (version := digest(objects)[:8]) not in self._tokens:
            # Each set of rights gets roles of its own; rights on objects named after the project are kept.
            renamed = manager_rbac(replace(project, name=f"{project.name}-{version}"), MANAGER_NAMESPACE)
            copies = [obj for file in renamed.values() for obj in file]
            for obj, original in zip(copies, objects, strict=True):
                self.kube.apply(obj | {key: original[key] for key in ("rules",) if key in original})
            self._tokens[version] = self.account_token(copies[0]["metadata"]["name"])
            self._await_rights(self._tokens[version], objects)
        return self._tokens[version]

    def account_token(self, name: str, namespace: str = MANAGER_NAMESPACE) -> str:
        """A token for a ServiceAccount, which is made if need be."""
        self.kube.within(namespace).apply(
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}, fieldManager="token"
        )
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        return str(
            self.kube.request("POST", path, {"spec": {"expirationSeconds": 30 * 86400}})["status"]["token"]
        )

    def _await_rights(self, token: str, roles: list[Json]) -> None:
        wanted = [rule for role in roles for rule in role.get("rules", ()) if "resources" in rule]
        path, body = (
            "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews",
            {"spec": {"namespace": MANAGER_NAMESPACE}},
        )

        def granted() -> bool:
            held = self.kube.acting_as(token).request("POST", path, body)["status"]["resourceRules"]
            return all(rule in held for rule in wanted)

        eventually(granted, what="the manager's roles are in force")

    def purge(self, objects: Iterable[Json]) -> None:
        """Delete objects whatever their finalizers. One that a webhook guards is tried again later."""
        remaining = list(objects)

        def attempt() -> bool:
            refusal = None
            for obj in list(remaining):
                kube, kind = self.kube.within(obj["metadata"].get("namespace", "")), self.kube.kind(obj)
                try:
                    with contextlib.suppress(NotFound):
                        if obj["metadata"].get("finalizers"):
                            kube.patch(kind, obj["metadata"]["name"], {"metadata": {"finalizers": None}})
                        kube.delete(kind, obj["metadata"]["name"])
                    remaining.remove(obj)
                except ApiError as error:
                    refusal = error
            if refusal:
                raise refusal
            return True

        with contextlib.suppress(ApiError):  # with many objects, this round alone can outlast the limit
            attempt()
        eventually(attempt, 10, "the objects are deleted")
