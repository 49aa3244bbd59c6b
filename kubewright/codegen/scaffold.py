"""First drafts of what PROJECT asks for and the tree lacks. Each works as it stands, and has a test."""

import builtins
import importlib
import keyword
import re
from typing import Any

from kubewright.codegen.config import sample_files
from kubewright.codegen.example import example
from kubewright.codegen.schema import compile_schema
from kubewright.codegen.source import class_name, create_module, module_file, pascal_case, render, snake_case
from kubewright.codegen.tree import Tree
from kubewright.codegen.versions import clashes
from kubewright.controller.reporting import has_standard_conditions
from kubewright.model.base import Json
from kubewright.model.kinds import built_in_group
from kubewright.project.file import Entry, identifier
from kubewright.project.loader import Loader, Missing, model_module, module_path
from kubewright.project.registry import Project, Registration
from kubewright.text import yamlio

_TAKEN_VARIABLES = {"self", "ctx", "old", "review", "json", "config_map", *dir(builtins), *keyword.kwlist}


class Scaffolder:
    def __init__(self, tree: Tree, loader: Loader, project: Project) -> None:
        self._tree, self._file, self._project = tree, loader.file, project
        self._missing = loader.missing
        self._controllers = {
            name: (each.kind.group, each.kind.name)
            for each in project.registrations
            for name in each.controllers
        }

    def write_models(self) -> list[Entry]:
        """Returns the entries that got one."""
        wanted = [each for each in self._missing if each.role == "model" and self._free_module(each)]
        for missing in wanted:
            entry = missing.entry
            text = self._copy_of_sibling(entry) or render(
                "kind/model.py", entry=entry, cls=class_name(entry.kind)
            )
            create_module(self._tree, missing.modules[0], text)
        return [missing.entry for missing in wanted]

    def write_code(self) -> None:
        """Controllers, webhooks and conversions, for the entries whose models have loaded."""
        details = {"controller": self._controller, "webhook": self._webhook, "conversion": self._conversion}
        for missing in self._missing:
            entry, module = missing.entry, self._free_module(missing)
            versions = [self._registration(each) for each in self._versions(entry) if each.api]
            if missing.role == "model" or not module or not all(each.model for each in versions):
                continue
            values = self._subject(entry) | details[missing.role](missing) | {"written_to": module}
            values["unwritten"] = unwritten = self._unwritten(entry)
            for task in unwritten.values():
                self._tree.notes.append(f"{task}; until it does, the tests that need it are skipped")
            create_module(self._tree, module, render(f"kind/{missing.role}.py", **values))
            folder, stem = module.split(".")[1:]
            test = f"tests/{folder}/test_{stem.removesuffix('_conversion')}_{missing.role}.py"
            if entry.api or missing.role == "controller":
                self._tree.create(test, render(f"kind/test_{missing.role}.py", **values))
            self.write_sample(entry)

    def write_sample(self, entry: Entry) -> None:
        """Unless the entry has one. A version that has the schema of another starts from its sample."""
        model = self._registration(entry).model
        samples = [obj for file in sample_files(self._tree.root) for obj in yamlio.read_objects(file)]
        versions = {each.api_version for each in self._versions(entry)}
        like = [obj for obj in samples if obj["kind"] == entry.kind and obj["apiVersion"] in versions]
        if not model or any(obj["apiVersion"] == entry.api_version for obj in like):
            return
        schema = compile_schema(model)
        schema["required"] = [*schema.get("required", ()), "spec"]
        schemas = {each.api_version: self._schema(each) for each in self._versions(entry)}
        fitting = [obj for obj in like if schemas[obj["apiVersion"]] == schemas[entry.api_version]]
        content = fitting[0] if fitting else example(schema)
        name = f"{entry.kind.lower()[:40]}-sample" + f"-{entry.version}" * bool(like)
        head = {"apiVersion": entry.api_version, "kind": entry.kind, "metadata": {"name": name}}
        path = f"config/samples/{self._file.folder(entry)}_{entry.version}_{entry.kind.lower()}.yaml"
        self._tree.create(path, yamlio.dump(head | {k: v for k, v in content.items() if k not in head}))

    def _schema(self, entry: Entry) -> Json:
        model = self._registration(entry).model
        return compile_schema(model) if model else {}

    def _versions(self, entry: Entry) -> list[Entry]:
        return self._file.versions_of(entry)

    def _by_hand(self, conversion: Missing) -> list[str]:
        """The fields that the draft of this conversion cannot carry over."""
        return clashes(self._schema(conversion.entry), self._schema(self._spoke(conversion)))

    def _spoke(self, conversion: Missing) -> Entry:
        return next(each for each in self._versions(conversion.entry) if each.version == conversion.detail)

    def _unwritten(self, entry: Entry) -> dict[str, str]:
        """What the author must write before the API server can convert the entry's kind, by file."""
        unwritten = {}
        for missing in self._missing:
            if missing.role == "conversion" and missing.entry in self._versions(entry):
                file, fields = module_file(missing.modules[0]), self._by_hand(missing)
                if fields:
                    unwritten[file] = f"{file} must convert {', '.join(fields)}"
        return unwritten

    def _registration(self, entry: Entry) -> Registration:
        pairs = zip(self._file.entries.values(), self._project.registrations, strict=True)
        return next(registration for each, registration in pairs if each is entry)

    def _free_module(self, missing: Missing) -> str | None:
        """Where to write. A file that lacks its class is a fault, unless it is another version's."""
        places = missing.modules[: 2 if len(self._versions(missing.entry)) > 1 else 1]
        if missing.role == "controller" and missing.detail not in ("", missing.entry.kind.lower()):
            places = missing.modules[-1:]
        elif missing.role == "conversion":
            places = missing.modules[:1]
        return next((module for module in places if not module_path(self._tree.root, module)), None)

    def _copy_of_sibling(self, entry: Entry) -> str | None:
        """A new version starts as the last one is."""
        for sibling in reversed(self._versions(entry)):
            path = self._tree.root / module_file(model_module(self._file, sibling))
            if path.is_file() and f'"{sibling.api_version}"' in (text := yamlio.read_text(path)):
                text = text.replace(f'"{sibling.api_version}"', f'"{entry.api_version}"')
                return re.sub(r",\s*storage=True", "", text)
        return None

    def _subject(self, entry: Entry) -> Json:
        """How templates name the entry's kind, and what its model lets them do."""
        model, variable = self._registration(entry).model, snake_case(entry.kind)
        values: Json = {"entry": entry, "project": self._project.name, "own": bool(model)}
        values["var"] = "obj" if variable in _TAKEN_VARIABLES else variable
        values["named"] = f"{entry.kind}.{entry.api_version}"
        if model:
            sections: Json = {name: field.annotation for name, field in model.model_fields.items()}
            message = getattr(sections["spec"], "model_fields", {}).get("message")
            return values | {
                "cls": model.__name__,
                "module": model.__module__,
                "namespaced": model.__kind__.namespaced,
                "has_message": bool(message and message.annotation is str),
                "has_conditions": has_standard_conditions(sections["status"]),
            }
        built_in = _built_in_model(entry)
        return values | {
            "cls": built_in or "Json",
            "module": "kubernetes.client" if built_in else "kubewright",
        }

    def _controller(self, missing: Missing) -> Json:
        entry, plain = missing.entry, missing.entry.kind.lower()[:40]
        names = [
            plain,
            f"{self._file.folder(entry).replace('_', '-').strip('-')}-{plain}",
            f"{plain}-{entry.version}",
        ]
        family = entry.api_group, entry.kind
        shared = family in self._controllers.values()
        name = missing.detail or next(
            (n for n in names[2 * shared :] if n not in self._controllers), names[-1]
        )
        self._controllers[name] = family
        title = pascal_case(name) if name != plain and name[0].isalpha() else entry.kind
        return {"name": name, "title": title, "ready": f"{title}Ready" if shared else "Ready"}

    def _webhook(self, missing: Missing) -> Json:
        return {"flags": missing.entry.webhooks}

    def _conversion(self, missing: Missing) -> Json:
        spoke = self._spoke(missing)
        sides: dict[str, Any] = {"by_hand": self._by_hand(missing)}
        for side, entry in (("hub", missing.entry), ("spoke", spoke)):
            sides[side] = self._subject(entry) | {
                "alias": entry.kind + pascal_case(identifier(entry.version))
            }
        return sides


def _built_in_model(entry: Entry) -> str | None:
    """The name of the entry's class in the `kubernetes` package, if it has one."""
    if built_in_group(entry.kind, entry.api_group or "core", entry.version) != entry.api_group:
        return None
    package = importlib.import_module("kubernetes.client")
    name, group = entry.version.capitalize() + entry.kind, entry.api_group.partition(".")[0] or "core"
    return next((each for each in (group.capitalize() + name, name) if hasattr(package, each)), None)
