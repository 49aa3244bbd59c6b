"""Reads kubebuilder's PROJECT, version "3"."""

import difflib
import keyword
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, StrictBool, ValidationError, model_validator

from kubewright.model.base import Model, camel_case
from kubewright.model.errors import InputError
from kubewright.model.names import check_dns_label, check_dns_subdomain
from kubewright.text.yamlio import Document, Location, load_documents, read_text


def _passing(check: Callable[[str], str | None]) -> AfterValidator:
    def validate(text: str) -> str:
        if text and (problem := check(text)):
            raise ValueError(f"{text!r} {problem}")
        return text

    return AfterValidator(validate)


def _shaped(pattern: str, shape: str) -> AfterValidator:
    return _passing(lambda text: None if re.fullmatch(pattern, text) else f"must be {shape}")


Label = Annotated[str, _passing(check_dns_label)]
Domain = Annotated[str, _passing(check_dns_subdomain)]
Version = Annotated[
    str, Field(min_length=1), _shaped(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", "like v1 or v1beta2")
]
KindName = Annotated[str, Field(min_length=1), _shaped(r"[A-Z][A-Za-z0-9]{0,62}", "a name like CronJob")]
UrlPath = Annotated[str, _shaped(r"(/[A-Za-z0-9][-A-Za-z0-9_.]*)+", "a URL path like /mutate-thing")]
ImportPath = Annotated[
    str, _shaped(r"\w[-\w.~]*(/\w[-\w.~]*)*", "a path like example.com/repo/apis/group/v1")
]


class _Section(Model):
    @model_validator(mode="before")
    @classmethod
    def _skip_blanks(cls, data: Any) -> Any:
        """A key with nothing after it is not set, though a bare `api:` still asks for an API."""
        if not isinstance(data, dict):
            return data
        return {
            key: {} if value is None else value
            for key, value in data.items()
            if value is not None or key == "api"
        }


class Api(_Section):
    crd_version: Literal["v1"] = "v1"
    namespaced: StrictBool = False
    ssa: StrictBool = False


class NamedController(_Section):
    name: Label = Field(min_length=1)


class Webhooks(_Section):
    webhook_version: Literal["v1"] = "v1"
    defaulting: StrictBool = False
    validation: StrictBool = False
    conversion: StrictBool = False
    spoke: list[Version] = []
    defaulting_path: UrlPath = ""
    validation_path: UrlPath = ""


class Entry(_Section):
    """One version of one kind."""

    group: Domain = ""
    domain: Domain = ""
    version: Version
    kind: KindName
    plural: Label = ""
    path: ImportPath = ""
    api: Api | None = None
    controller: StrictBool = False
    controllers: list[NamedController] = []
    webhooks: Webhooks = Webhooks()
    external: StrictBool = False
    module: str = ""
    core: StrictBool = False

    @property
    def api_group(self) -> str:
        group = "" if self.core and self.group == "core" else self.group
        return ".".join(filter(None, (group, self.domain)))

    @property
    def api_version(self) -> str:
        return f"{self.api_group}/{self.version}".lstrip("/")


class Header(_Section):
    version: Any
    domain: Domain = ""
    repo: str = ""
    project_name: Annotated[str, _passing(lambda name: check_dns_label(name, 40))] = ""
    cli_version: Any = None
    layout: list[str] | str = []
    multigroup: StrictBool = False
    namespaced: StrictBool = False
    plugins: dict[str, Any] = {}
    resources: list[Any] = []


def identifier(text: str) -> str:
    """`text` as the name of a module."""
    name = re.sub(r"\W", "_", text, flags=re.ASCII)
    return f"_{name}" if name[:1].isdigit() else f"{name}_" if keyword.iskeyword(name) else name


@dataclass
class ProjectFile:
    path: Path
    header: Header = field(default_factory=lambda: Header(version="3"))
    entries: dict[int, Entry] = field(default_factory=dict)
    """The sound entries, by their place under `resources`."""
    problems: list[tuple[int, str]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    document: Document = field(default_factory=Document)

    def complain(self, location: Location, problem: str) -> None:
        self.problems.append((self.document.line(*location), problem))

    def raise_problems(self) -> None:
        if self.problems:
            lines = sorted(dict.fromkeys(self.problems), key=lambda problem: problem[0])
            raise InputError("\n".join(f"{self.path}:{line}: {problem}" for line, problem in lines))

    @property
    def layout(self) -> list[str]:
        """The plugins under `layout`. Older files have them in one string, with commas between."""
        layout = self.header.layout
        plugins = layout.split(",") if isinstance(layout, str) else layout
        return [plugin.strip() for plugin in plugins if plugin.strip()]

    @property
    def is_kubebuilders(self) -> bool:
        """Whether kubebuilder, or a tool built on it, started this file."""
        return bool(self.layout) and not any(plugin.startswith("kubewright.io/") for plugin in self.layout)

    def versions_of(self, entry: Entry) -> list[Entry]:
        """The entries of its kind, itself among them."""
        entries = self.entries.values()
        return [each for each in entries if (each.api_group, each.kind) == (entry.api_group, entry.kind)]

    def folder(self, entry: Entry) -> str:
        """The name that the entry's code goes by under apis/, controllers/ and webhooks/."""
        repo = self.header.repo
        inside = entry.path.removeprefix(f"{repo}/") if repo else entry.path
        parts = inside.split("/")
        middle = parts[1:-1] if parts[-1] == entry.version else parts[1:]
        if entry.api and parts[0] in ("api", "apis") and middle:
            return identifier("_".join(middle))
        return identifier(entry.group or entry.domain)


def read_project_file(path: Path) -> ProjectFile:
    """Faults in single entries are collected in `problems`, so that all can be shown at once."""
    documents = load_documents(read_text(path), str(path))
    if len(documents) != 1 or not isinstance(documents[0].value, dict):
        raise InputError(f'{path}:1: must hold one YAML mapping, with version: "3" and a list of resources')
    file = ProjectFile(path, document=documents[0])
    if header := _parse(file, Header, documents[0].value, ()):
        file.header = header
        if str(header.version) != "3":
            file.complain(("version",), f'version: {header.version!r} is not supported; it must be "3"')
    resources = documents[0].value.get("resources")
    for index, item in enumerate(resources if isinstance(resources, list) else ()):
        entry = _parse(file, Entry, item, ("resources", index))
        if entry and "domain" not in item and not (entry.core or entry.external or "." in entry.group):
            entry.domain = file.header.domain
        if entry and not (faults := list(_faults(entry, file))):
            file.entries[index] = entry
        for key, fault in faults if entry else ():
            file.complain(("resources", index, key), f"{item['kind']}: {fault}")
    _check_spokes(file)
    return file


def _parse(file: ProjectFile, model: type[Any], data: Any, location: Location) -> Any:
    known = len(file.problems)
    _check_keys(file, model, data, location)
    try:
        parsed = model.from_json(data)
    except ValidationError as error:
        for found in error.errors():
            where = (*location, *found["loc"])
            name = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in where)[1:]
            cause = {
                "missing": "is missing",
                "model_type": "must be a mapping",
                "bool_type": "must be true or false",
            }
            file.complain(
                where, f"{name}: {cause.get(found['type'], found['msg'].removeprefix('Value error, '))}"
            )
        return None
    return parsed if len(file.problems) == known or model is Header else None


_SECTIONS: dict[str, type[Model]] = {"api": Api, "webhooks": Webhooks, "controllers": NamedController}


def _check_keys(file: ProjectFile, model: type[Model], data: Any, location: Location) -> None:
    """A key that is nearly right, or in the wrong place, is a fault. Others may be a newer kubebuilder's."""
    known = [camel_case(name) for name in model.model_fields]
    for key, value in data.items() if isinstance(data, dict) else ():
        where = (*location, key)
        homes = [
            name for name, section in _SECTIONS.items() if model is Entry and key in section.model_fields
        ]
        if key in known:
            for index, item in enumerate(value) if isinstance(value, list) else [(None, value)]:
                if model is Entry and key in _SECTIONS:
                    _check_keys(file, _SECTIONS[key], item, where if index is None else (*where, index))
        elif homes:
            file.complain(where, f"{key!r} belongs under {homes[0]!r}")
        elif near := difflib.get_close_matches(key.lower(), known, 1, 0.7):
            file.complain(where, f"unknown key {key!r}; did you mean {near[0]!r}?")
        else:
            file.warnings.append(
                f"{file.path}:{file.document.line(*where)}: unknown key {key!r} has no effect"
            )


def _faults(entry: Entry, file: ProjectFile) -> Iterator[tuple[str, str]]:
    if entry.api and (entry.core or entry.external):
        yield "api", "a core or external kind has no `api`, since the project does not define it"
    elif entry.api and "." not in entry.api_group:
        yield "group", f"the API group {entry.api_group!r} needs a dot; set `domain`"
    elif not (entry.group or entry.domain):
        yield "kind", "needs a group; that of Pods and Services is `core`, with `core: true`"
    for index, other in file.entries.items():
        line = file.document.line("resources", index)
        if (other.api_group, other.kind.lower()) != (entry.api_group, entry.kind.lower()):
            continue
        if other.version == entry.version:
            yield "kind", f"{entry.api_version} is already registered on line {line}"
        elif other.api and entry.api and other.api.namespaced != entry.api.namespaced:
            yield "api", f"`namespaced` differs from that of version {other.version} on line {line}"


def _check_spokes(file: ProjectFile) -> None:
    for index, hub in file.entries.items():
        siblings = [
            e for e in file.entries.values() if (e.api_group, e.kind) == (hub.api_group, hub.kind) and e.api
        ]
        others, spokes = {e.version for e in siblings} - {hub.version}, set(hub.webhooks.spoke)
        where = ("resources", index, "webhooks", "spoke")
        if spokes and not hub.webhooks.conversion:
            file.complain(where, f"{hub.kind}: `spoke` needs `conversion: true`")
        elif hub.webhooks.conversion and any(e.webhooks.conversion for e in siblings if e is not hub):
            file.complain(where, f"{hub.kind}: only one version, the hub, may have `conversion: true`")
        elif hub.webhooks.conversion and (spokes != others or not spokes):
            listed = ", ".join(sorted(others)) or "it has none, so remove `conversion` and `spoke`"
            file.complain(where, f"{hub.kind}: `spoke` must list the kind's other versions: {listed}")
