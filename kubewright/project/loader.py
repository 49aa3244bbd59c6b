"""Finds each PROJECT entry's classes by convention."""

import importlib
import inspect
import re
import sys
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from kubewright.admission import webhook
from kubewright.admission.conversion import Conversion
from kubewright.controller import base
from kubewright.model.errors import InputError
from kubewright.model.kinds import Kind
from kubewright.model.names import check_dns_label
from kubewright.model.objects import kind_of
from kubewright.model.resource import Resource
from kubewright.project.file import Entry, ProjectFile, identifier, read_project_file
from kubewright.project.metrics import MetricScope, allow_redefinition
from kubewright.project.registry import Hook, Project, Registration
from kubewright.project.setting_fields import Setting, declaration_faults, settings_of

PACKAGES = ("apis", "controllers", "webhooks", "programs", "dev")
Role = Literal["model", "controller", "webhook", "conversion"]


@dataclass(frozen=True)
class Missing:
    """A class that PROJECT asks for and the tree lacks."""

    role: Role
    entry: Entry
    modules: list[str]
    """Where it was looked for."""
    detail: str = ""
    """The controller's name, or the spoke's version."""


class _Broken(Exception):
    pass


def module_path(root: Path, module: str) -> Path | None:
    stem = root.joinpath(*module.split("."))
    return next((path for path in (stem / "__init__.py", stem.with_suffix(".py")) if path.is_file()), None)


def forget_modules(*packages: str) -> None:
    """Have the next import read a project's code anew."""
    allow_redefinition()
    for name in [name for name in sys.modules if name.partition(".")[0] in (packages or PACKAGES)]:
        del sys.modules[name]
    importlib.invalidate_caches()


def default_name(root: Path) -> str:
    return re.sub(r"[^a-z0-9]+", "-", root.name.lower())[:40].strip("-") or "operator"


def load_project(root: Path) -> Project:
    """Import what PROJECT registers, or raise an InputError that lists every fault."""
    loader = Loader(read_project_file(root / "PROJECT"))
    project = loader.load()
    loader.file.raise_problems()
    return project


class Loader:
    def __init__(self, file: ProjectFile) -> None:
        self.file = file
        self.missing: list[Missing] = []
        self.modules: set[str] = set()
        """Those in which something registered was found."""
        self._root = file.path.parent.resolve()
        self._names: dict[str, type] = {}
        self._earlier_settings = _settings_models()

    def load_settings(self) -> list[Setting]:
        """The fields of the project's settings. No other code is imported, since that may read them."""
        self._enter_root()
        folders = [self.file.folder(entry) for entry in self.file.entries.values()]
        found: list[Any] = []
        for module in dict.fromkeys(["apis.settings", *(f"apis.{folder}.settings" for folder in folders)]):
            path = module_path(self._root, module)
            if path and b"Settings" in path.read_bytes():  # any other module of that name is left alone
                try:
                    members = list(vars(self._import(module)).values())
                except _Broken as error:
                    raise InputError(str(error)) from None
                models = _settings_models()
                found += [each for each in members if isinstance(each, type) and each in models]
        # A base class has its fields read as part of its subclass.
        bases = {parent for model in found for parent in model.__mro__[1:]}
        found = [model for model in dict.fromkeys(found) if model not in bases]
        if faults := [fault for model in found for fault in declaration_faults(model)]:
            raise InputError("\n".join(faults))
        return [setting for model in found for setting in settings_of(model)]

    def _refuse_stray_settings(self, settings: list[Setting]) -> None:
        known = {parent for setting in settings for parent in setting.model.__mro__}
        strays = [
            f"{model.__module__}: {model.__name__} would get no flags and no check at start; "
            "move it to apis/settings.py"
            for model in _settings_models() - self._earlier_settings - known
            if model.model_fields
        ]
        if strays:
            raise InputError("\n".join(sorted(strays)))

    def load(self) -> Project:
        metrics = MetricScope()
        try:
            with metrics.entered():
                return self._load()
        finally:
            metrics.keep()

    def _load(self) -> Project:
        settings = self.load_settings()
        registrations = {}
        # Models first: PROJECT completes their kinds before any other code looks at them.
        for index, entry in self.file.entries.items():
            registrations[index] = Registration(Kind(entry.api_version, entry.kind, entry.plural))
            self._attempt(self._add_model, index, registrations[index], "api")
        for index, registration in registrations.items():
            self._attempt(self._add_controllers, index, registration, "controller")
            self._attempt(self._add_hooks, index, registration, "webhooks")
            self._attempt(self._add_conversions, index, registration, "webhooks")
        self._check_clashes(registrations)
        self._refuse_stray_settings(settings)
        return Project(self.name, self._root, list(registrations.values()), self.file.warnings, settings)

    @property
    def name(self) -> str:
        return self.file.header.project_name or default_name(self._root)

    def _enter_root(self) -> None:
        for package in PACKAGES:
            loaded = sys.modules.get(package)
            if loaded and str(self._root / package) not in getattr(loaded, "__path__", ()):
                forget_modules()
        if str(self._root) in sys.path:
            sys.path.remove(str(self._root))
        sys.path.insert(0, str(self._root))

    def _attempt(self, step: Any, index: int, registration: Registration, key: str) -> None:
        entry = self.file.entries[index]
        try:
            problems = list(step(entry, registration))
        except (_Broken, TypeError) as error:
            problems = [str(error)]
        for problem in problems:
            self.file.complain(("resources", index, key), f"{entry.kind}: {problem}")

    def _classes(self, modules: list[str], parent: type) -> Iterator[tuple[str, Any]]:
        for name in modules:
            if module_path(self._root, name):
                for _, cls in inspect.getmembers(self._import(name), inspect.isclass):
                    if issubclass(cls, parent) and f"{cls.__module__}.".startswith(f"{name}."):
                        yield name, cls

    def _import(self, name: str) -> Any:
        try:
            return importlib.import_module(name)
        except Exception as error:
            frames = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
            if isinstance(error, SyntaxError):
                frames.append((error.filename or "", error.lineno))
            ours = [Path(f"{path}:{line}") for path, line in frames if Path(path).is_relative_to(self._root)]
            ours = [path.relative_to(self._root) for path in ours]
            where = next((path for path in reversed(ours) if path.parts[0] in PACKAGES), name)
            text = error.msg if isinstance(error, SyntaxError) else error
            raise _Broken(f"{where}: {type(error).__name__}: {text}") from None

    def _lacks(self, missing: Missing, what: str) -> str:
        self.missing.append(missing)
        path = missing.modules[0].replace(".", "/") + ".py"
        if module_path(self._root, missing.modules[0]):
            return f"{path} has no {what}"
        return f"{path} does not exist; `kubewright sync` can write the {missing.role}"

    def _modules(self, package: str, entry: Entry, *suffixes: str) -> list[str]:
        stems = [entry.kind.lower() + suffix for suffix in suffixes]
        return [f"{package}.{self.file.folder(entry)}.{identifier(stem)}" for stem in stems]

    def _add_model(self, entry: Entry, registration: Registration) -> Iterator[str]:
        if not entry.api:
            return
        module = model_module(self.file, entry)
        found = [cls for _, cls in self._classes([module], Resource) if cls.__name__.isidentifier()]
        named = [
            cls for cls in found if "__definition__" in vars(cls) and cls.__definition__.kind == entry.kind
        ]
        if not named and any(cls.__name__ == entry.kind for cls in found):
            raise _Broken(f'class {entry.kind} needs the class argument api_version="{entry.api_version}"')
        if not named:
            raise _Broken(self._lacks(Missing("model", entry, [module]), f"Resource named {entry.kind}"))
        model, given = named[0], named[0].__definition__
        for field, ours, theirs in (
            ("api_version", entry.api_version, given.api_version),
            ("plural", entry.plural or given.plural, given.plural),
            ("namespaced", entry.api.namespaced, given.namespaced),
        ):
            if theirs not in (None, ours):
                yield f"its model in {module} has {field}={theirs!r}, but this entry says {ours!r}"
        plural = entry.plural or given.plural or ""
        model.__kind__ = registration.kind = Kind(given.api_version, entry.kind, plural, entry.api.namespaced)
        registration.model = model
        self.modules.add(module)

    def _add_controllers(self, entry: Entry, registration: Registration) -> Iterator[str]:
        wanted = [controller.name for controller in entry.controllers]
        if entry.controller and not wanted:
            wanted = [""]  # whatever controllers the kind's own module has
        for name in wanted:
            modules = self._modules("controllers", entry, "", f"_{entry.version}")
            if name and name != entry.kind.lower():
                modules[1:] = [f"{modules[0].rpartition('.')[0]}.{identifier(name)}"]
            found = [(m, cls) for m, cls in self._classes(modules, base.Controller) if hasattr(cls, "kind")]
            found = [(module, cls) for module, cls in found if _is_wanted(cls, name, registration.kind)]
            if not any(name or kind_of(cls.kind) == registration.kind for _, cls in found):
                what = (
                    f"Controller with name = {name!r}"
                    if name
                    else f"Controller[{entry.kind}] for {entry.version}"
                )
                yield self._lacks(Missing("controller", entry, modules, name), what)
                continue
            for module, cls in found:
                self.modules.add(module)
                yield from self._register(cls, registration)

    def _register(self, cls: type[base.Controller[Any]], registration: Registration) -> Iterator[str]:
        name = base.name_of(cls)
        list(base.permissions_of(cls))  # fails on a declaration that is not a kind
        if problem := check_dns_label(name, 50):
            yield f"the name {name!r} of {cls.__name__} {problem}"
        elif cls.reconcile is base.Controller.reconcile or not inspect.iscoroutinefunction(cls.reconcile):
            yield f"{cls.__name__} needs `async def reconcile(self, obj, ctx)`"
        elif cls.workers < 1:
            yield f"{cls.__name__} needs at least one worker"
        elif isinstance(cls.former_names, str) or isinstance(cls.former_finalizers, str):
            yield f'{cls.__name__}: `former_names` and `former_finalizers` are tuples, such as ("old",)'
        elif (other := self._names.setdefault(name, cls)) is not cls:
            yield f"{other.__module__} already has a controller named {name!r}; set `name` on {cls.__name__}"
        else:
            for former in cls.former_names:
                # It would take that controller's children and finalizers for its own.
                if self._names.setdefault(former, cls) is not cls:
                    yield f"the former name {former!r} of {cls.__name__} is another controller's"
            registration.controllers[name] = cls
            if not registration.model and kind_of(cls.kind) == registration.kind and not registration.hooks:
                registration.kind = kind_of(cls.kind)

    def _add_hooks(self, entry: Entry, registration: Registration) -> Iterator[str]:
        flags = entry.webhooks
        if not (flags.defaulting or flags.validation):
            return
        modules = self._modules("webhooks", entry, "", f"_{entry.version}")
        found = [(m, cls) for m, cls in self._classes(modules, webhook.Webhook) if hasattr(cls, "kind")]
        found = [(module, cls) for module, cls in found if kind_of(cls.kind) == registration.kind]
        if not found:
            yield self._lacks(
                Missing("webhook", entry, modules), f"Webhook[{entry.kind}] for {entry.version}"
            )
            return
        module, cls = found[0]
        if len(found) > 1:
            yield f"both {cls.__name__} and {found[1][1].__name__} are its Webhook; keep one"
        for method in ("default", "validate", "validate_delete"):
            if not inspect.iscoroutinefunction(getattr(cls, method)):
                yield f"{cls.__name__}.{method} must be `async def`"
        webhook.access_of(cls)
        self.modules.add(module)
        if flags.defaulting:
            registration.hooks.append(Hook(cls, True, flags.defaulting_path))
        if flags.validation:
            registration.hooks.append(Hook(cls, False, flags.validation_path))

    def _add_conversions(self, entry: Entry, registration: Registration) -> Iterator[str]:
        for version in entry.webhooks.spoke if entry.webhooks.conversion else ():
            modules = self._modules("webhooks", entry, f"_{version}_conversion", "", f"_{version}")
            sides = Kind(f"{entry.api_group}/{version}", entry.kind), registration.kind
            for module, cls in self._classes(modules, Conversion):
                if hasattr(cls, "hub") and (kind_of(cls.spoke), kind_of(cls.hub)) == sides:
                    self.modules.add(module)
                    registration.conversions.append(cls)
                    break
            else:
                yield self._lacks(Missing("conversion", entry, modules, version), f"Conversion for {version}")

    def _check_clashes(self, registrations: dict[int, Registration]) -> None:
        taken: dict[str, str] = {}
        for index, each in registrations.items():
            kind = each.kind
            claims = {f"webhook path {hook.path}": f"{kind} {hook.mutating}" for hook in each.hooks}
            if each.model:
                claims[f"name {kind.resource}"] = kind.name
                claims[f"plural of {kind.name}.{kind.group}"] = kind.plural
            for what, claim in claims.items():
                if taken.setdefault(what, claim) != claim:
                    self.file.complain(
                        ("resources", index), f"{kind.name}: the {what} clashes with an earlier entry"
                    )


def _settings_models() -> set[Any]:
    """Every subclass of `Settings` in the process. Asking does not import that class."""
    module = sys.modules.get("kubewright.project.settings")
    found: set[Any] = set()
    waiting = [module.Settings] if module else []
    while waiting:
        subclasses = waiting.pop().__subclasses__()
        found.update(subclasses)
        waiting += subclasses
    return found


def model_module(file: ProjectFile, entry: Entry) -> str:
    return f"apis.{file.folder(entry)}.{identifier(entry.version)}.{identifier(entry.kind.lower())}"


def _is_wanted(cls: type[base.Controller[Any]], name: str, kind: Kind) -> bool:
    if name:
        return base.name_of(cls) == name
    own = kind_of(cls.kind)
    return own == kind or (own.group, own.name) != (kind.group, kind.name)  # not another version's
