"""Edits to PROJECT that keep its comments, order, quoting and unknown keys."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from kubewright.codegen.tree import Tree
from kubewright.model.base import Json
from kubewright.model.errors import InputError, field_errors
from kubewright.model.kinds import built_in_group, short_group
from kubewright.project.file import Entry, ProjectFile, read_project_file
from kubewright.text import yamlio


@dataclass(frozen=True)
class Identity:
    """A version of a kind, as the flags name it. Without a domain, it is the project's or a built-in one."""

    group: str
    version: str
    kind: str
    domain: str | None = None
    plural: str = ""


class Entries:
    def __init__(self, file: ProjectFile, resources: list[Any]) -> None:
        self.file = file
        self._resources = resources

    def at(self, index: int) -> Any:
        """The entry as it is written, by its key in `file.entries`."""
        return self._resources[index]

    def find(self, identity: Identity) -> Any:
        """The entry as it is written, to be changed in place; None if there is none."""
        group = ".".join(filter(None, (identity.group, identity.domain)))
        found = [
            index
            for index, entry in self.file.entries.items()
            if (entry.kind, entry.version) == (identity.kind, identity.version)
            and group in (entry.api_group, entry.group if identity.domain is None else None)
        ]
        if len(found) > 1:
            raise InputError(
                f"several entries are {identity.kind} in group {group}; choose one with --domain"
            )
        return self._resources[found[0]] if found else None

    def add(self, identity: Identity, **more: Any) -> Any:
        domain = self.file.header.domain if identity.domain is None else identity.domain
        fields = {
            "group": identity.group,
            "domain": domain,
            "version": identity.version,
            "kind": identity.kind,
        }
        fields |= {"plural": identity.plural} | more
        item = {
            key: quoted(value)
            for key, value in fields.items()
            if value or (key == "domain" and "api" in more)
        }
        try:
            entry = Entry.from_json(item)
        except ValidationError as error:
            raise InputError(
                "\n".join(f"{c.field}: {c.detail}" for c in field_errors(error).causes)
            ) from None
        named = [each.plural for each in self.file.versions_of(entry) if each.plural]
        if named and not entry.plural:
            entry.plural, item["plural"] = named[0], quoted(named[0])
        self.file.entries[len(self._resources)] = entry
        self._resources.append(item)
        return item

    def add_foreign(self, identity: Identity, *, external: bool) -> Any:
        """An entry for a kind that the project does not define."""
        built_in = built_in_group(identity.kind, identity.group or "core", identity.version)
        if not external and built_in is not None:
            domain = "k8s.io" if built_in.endswith(".k8s.io") else ""
            core = Identity(short_group(built_in), identity.version, identity.kind, domain)
            return self.add(core, core=True)
        if not external:
            raise InputError(
                f"PROJECT has no {identity.kind} {identity.version} in group {identity.group!r}; make it "
                "with `kubewright create api`, or pass --external-api-domain if somebody else defines it"
            )
        return self.add(identity, external=True)


def quoted(value: Any) -> Any:
    """Keeps text such as `on` from being read back as something else."""
    return value if not isinstance(value, str) or yamlio.is_plain(value) else DoubleQuotedScalarString(value)


def section(item: Any, key: str, initial: Json | list[Any]) -> Any:
    if not item.get(key):
        item[key] = initial
    return item[key]


@contextmanager
def editing(tree: Tree) -> Iterator[Entries]:
    path = tree.root / "PROJECT"
    file, text = read_project_file(path), yamlio.read_text(path)
    file.raise_problems()
    yaml = YAML()
    yaml.preserve_quotes, yaml.width, yaml.explicit_start = True, 4096, text.startswith("---")
    offset = (
        len(dash[1]) if (dash := re.search(r"^resources:.*\n(?:\s*#.*\n|\s*\n)*( *)-", text, re.M)) else 0
    )
    yaml.indent(mapping=2, sequence=offset + 2, offset=offset)
    document = next(each for each in yaml.load_all(text) if each)
    yield Entries(file, section(document, "resources", CommentedSeq()))
    yaml.dump(document, output := io.StringIO())
    windows = b"\r" in path.read_bytes()
    tree.write("PROJECT", output.getvalue().replace("\n", "\r\n" if windows else "\n"))
