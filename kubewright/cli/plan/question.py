"""What the arguments and files of `kubewright plan` ask."""

import sys
from dataclasses import dataclass
from pathlib import Path

from kubewright.cli.kinds import match_kind
from kubewright.client.client import Client
from kubewright.client.discovery import Served, discover
from kubewright.client.errors import ApiError
from kubewright.controller.base import access_of
from kubewright.model.base import Json
from kubewright.model.errors import InputError
from kubewright.model.kinds import Kind
from kubewright.model.names import check_dns_label
from kubewright.model.objects import key_of, kind_of
from kubewright.plan.ledger import Ref
from kubewright.plan.question import Manifest, Question
from kubewright.plan.versions import resource_of
from kubewright.project.registry import Project
from kubewright.text import yamlio

_NAMESPACE = Kind("v1", "Namespace")


@dataclass(frozen=True)
class PlanRequest:
    """The command line."""

    targets: list[str]
    files: list[str]
    delete: bool
    namespace: str | None
    all_namespaces: bool
    as_json: bool
    verbose: bool
    project: Path | None
    kubeconfig: str | None
    context: str
    manager_namespace: str
    manager_flags: list[str]

    def check(self) -> None:
        if self.namespace is not None and self.all_namespaces:
            raise InputError("give -n or -A, not both")
        if self.namespace is not None and (problem := check_dns_label(self.namespace)):
            raise InputError(f"-n: {self.namespace!r} {problem}")
        for flag in (word.partition("=")[0] for word in self.manager_flags):
            if flag.lstrip("-") in ("kubeconfig", "context", "project", "help") and flag.startswith("-"):
                raise InputError(f"{flag} is a flag of plan itself: put it before `--`")
        if self.files and self.targets:
            raise InputError("give -f or KIND/NAME, not both")
        if self.delete and not (self.files or self.targets):
            raise InputError("--delete needs KIND/NAME, KIND or -f FILE")


async def question_of(request: PlanRequest, client: Client, project: Project) -> Question:
    served = await discover(client)
    namespace = request.namespace or client.config.namespace
    namespaces = [] if request.all_namespaces else [namespace]
    if request.files:
        manifests = _manifests(request, served, namespace)
        refs = [Ref(each.kind, key_of(each.body)) for each in manifests]
        places = sorted({ref.key[0] for ref in refs} - {""})
        if request.all_namespaces or not (places or request.namespace):
            places = []  # a cluster-scoped object may concern any namespace
        elif not places:
            places = [namespace]
        return Question(places, delete=refs) if request.delete else Question(places, apply=manifests)
    if request.namespace and not await _may_exist(client, namespace):
        raise InputError(f"the namespace {namespace} does not exist")
    if not request.targets:
        return Question(namespaces)

    refs = []
    for kind_text, name in _kinds_and_names(request.targets):
        kind = _kind_called(kind_text, served, project)
        if not request.delete:
            _check_has_controller(project, kind)
        refs += await _objects(client, kind, name, "" if request.all_namespaces else namespace)
    if not (request.namespace or any(ref.key[0] for ref in refs)) and refs:
        namespaces = []
    return Question(namespaces, delete=refs, only=[]) if request.delete else Question(namespaces, only=refs)


async def _may_exist(client: Client, namespace: str) -> bool:
    try:
        return await client.get(_NAMESPACE, ("", namespace)) is not None
    except ApiError as error:
        if error.code == 403:
            return True
        raise


def _kinds_and_names(targets: list[str]) -> list[tuple[str, str]]:
    """As kubectl takes them: `KIND`, `KIND NAME...` or `KIND/NAME...`."""
    first, *rest = targets
    if rest and not any("/" in each for each in targets):
        return [(first, name) for name in rest]
    pairs = []
    for target in targets:
        kind, slash, name = target.partition("/")
        if not kind or (slash and not name) or "/" in name:
            raise InputError(f"{target!r} is not KIND or KIND/NAME")
        pairs.append((kind, name))
    return pairs


def _kind_called(text: str, served: list[Served], project: Project) -> Kind:
    """The project's own kind goes before a namesake, such as the built-in CronJob."""
    own = {resource_of(each.kind) for each in project.registrations}
    try:
        return match_kind([each for each in served if resource_of(each.kind) in own], text)
    except InputError:
        return match_kind(served, text)


def _check_has_controller(project: Project, kind: Kind) -> None:
    kinds = [access_of(cls).primary for cls in project.controllers.values()]
    if resource_of(kind) not in map(resource_of, kinds):
        names = ", ".join(sorted({each.name for each in kinds}))
        raise InputError(f"the project has no controller for {kind.resource}; it has them for: {names}")


async def _objects(client: Client, kind: Kind, name: str, namespace: str) -> list[Ref]:
    """An empty name stands for all, and so does an empty namespace."""
    namespace = namespace if kind.namespaced else ""
    if name and (namespace or not kind.namespaced):
        ref = Ref(kind, (namespace, name))
        if await client.get(*ref) is None:
            raise InputError(f"{ref} does not exist")
        return [ref]
    keys = [
        key_of(item)
        async for page in client.pages(kind, namespace, metadata_only=True)
        for item in page["items"]
    ]
    refs = [Ref(kind, key) for key in keys if name in ("", key[1])]
    if name and not refs:
        raise InputError(f"no namespace has a {kind.name} {name}")
    return refs


def _manifests(request: PlanRequest, served: list[Served], namespace: str) -> list[Manifest]:
    manifests = []
    for source, text in _texts(request.files):
        for obj, line in yamlio.load_objects(text, source):
            where = f"{source}:{line}"
            kind = _served_kind(served, obj, where)
            manifests.append(Manifest(kind, _placed(obj, kind, namespace, request.namespace, where), where))
    if not manifests:
        raise InputError(f"{', '.join(request.files)}: holds no object")
    return manifests


def _texts(files: list[str]) -> list[tuple[str, str]]:
    """A folder stands for the manifests directly in it."""
    texts = []
    for file in files:
        path = Path(file)
        if file == "-":
            if sys.stdin is None:
                raise InputError("-f -: standard input is closed")
            texts.append(("stdin", yamlio.decode_text(sys.stdin.buffer.read(yamlio.MAX_BYTES + 1), "stdin")))
        elif path.is_dir():
            paths = sorted(each for each in path.iterdir() if each.suffix in (".yaml", ".yml", ".json"))
            texts += [(str(each), yamlio.read_text(each)) for each in paths if each.stem != "kustomization"]
        else:
            texts.append((file, yamlio.read_text(path)))
    return texts


def _served_kind(served: list[Served], obj: Json, where: str) -> Kind:
    named = kind_of(obj)
    versions = [each.kind for each in served if resource_of(each.kind) == resource_of(named)]
    for kind in versions:
        if kind == named:
            return kind
    advice = (
        f"it has {', '.join(each.api_version for each in versions)}"
        if versions
        else "its CRD must be installed first"
    )
    raise InputError(f"{where}: the cluster does not serve {named.name} in {named.api_version}; {advice}")


def _placed(obj: Json, kind: Kind, namespace: str, given: str | None, where: str) -> Json:
    """`given` is the namespace of `-n`."""
    metadata = obj.get("metadata")
    if not isinstance(metadata, dict) or not metadata.get("name") or not isinstance(metadata["name"], str):
        raise InputError(f"{where}: metadata.name: must be set, as a string")
    for field, form in (("namespace", str), ("labels", dict), ("annotations", dict)):
        if not isinstance(metadata.get(field), form | None):
            raise InputError(f"{where}: metadata.{field}: must be a {'string' if form is str else 'mapping'}")
    if kind.name == "Secret" and not kind.group:
        _check_secret(obj, where)
    own = metadata.get("namespace")
    if kind.namespaced and own and given and own != given:
        raise InputError(f"{where}: metadata.namespace: is {own}, but -n says {given}")
    metadata = {key: value for key, value in metadata.items() if key != "namespace"}
    if kind.namespaced:
        metadata["namespace"] = own or namespace
    return obj | {"metadata": metadata}


def _check_secret(secret: Json, where: str) -> None:
    """The server would quote what is wrong with it."""
    for field in ("data", "stringData"):
        entries = secret.get(field) or {}
        if not isinstance(entries, dict):
            raise InputError(f"{where}: {field}: must be a mapping, with a space after each colon")
        for key, value in entries.items():
            if not isinstance(value, str) and not (value is None and field == "data"):
                raise InputError(f"{where}: {field}.{key}: must be a string; put it in quotes")
