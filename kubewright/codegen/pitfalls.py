"""Uses of the built-in models that pass mypy, and silently do not do what their author meant."""

import ast
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from kubewright.controller.base import Controller
from kubewright.model.built_in.fields import is_built_in
from kubewright.project.registry import Project

DROPPED = {
    ("V1CustomResourceDefinitionVersion", "var_schema"): "schema",
    ("V1IPBlock", "var_except"): "except",
    ("V1JSONSchemaProps", "var_not"): "not",
    ("V1JSONSchemaProps", "var_schema"): "$schema",
    ("V1LifecycleHandler", "var_exec"): "exec",
    ("V1ListMeta", "var_continue"): "continue",
    ("V1NetworkPolicyIngressRule", "var_from"): "from",
    ("V1Probe", "var_exec"): "exec",
    ("V1StatusCause", "var_field"): "field",
}
"""The wire name of each argument that mypy asks for, and the model's constructor ignores."""
_NOT_SOURCE = {"tests", "build", "dist", "node_modules"}


def dropped_arguments(root: Path) -> Iterator[str]:
    for path in _source_files(root):
        for model, argument in _keyword_arguments(path):
            if wire := DROPPED.get((model, argument.arg or "")):
                yield (
                    f"{path.relative_to(root)}:{argument.lineno}: the kubernetes package drops "
                    f'`{argument.arg}=`; write `{model}.model_validate({{"{wire}": ...}})`'
                )


def _source_files(root: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(root):
        if "pyvenv.cfg" in files:
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if name not in _NOT_SOURCE and not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(files) if name.endswith(".py"))


def _keyword_arguments(path: Path) -> Iterator[tuple[str, ast.keyword]]:
    """Each with the last name of what is called. A file that does not parse is for the linters to report."""
    try:
        source = path.read_bytes()
        if b"var_" not in source:
            return
        module = ast.parse(source)
    except (OSError, SyntaxError, ValueError):
        return
    for node in ast.walk(module):
        if isinstance(node, ast.Call):
            called = ast.unparse(node.func).rpartition(".")[2]
            yield from ((called, argument) for argument in node.keywords)


def unreported_conditions(project: Project) -> Iterator[str]:
    """`V1Condition` looks like `Condition`, but the default `report` keeps only a list of the latter."""
    for each in project.registrations:
        if not each.model or all(cls.report is not Controller.report for cls in each.controllers.values()):
            continue
        status: Any = each.model.model_fields["status"].annotation
        conditions = getattr(status, "model_fields", {}).get("conditions")
        if conditions and not is_built_in(status) and _holds_v1_condition(conditions.annotation):
            yield (
                f"{status.__name__}.conditions holds V1Condition, so no {each.kind.name} will report Ready; "
                "declare it as `conditions: Conditions = omitempty(list)`"
            )


def _holds_v1_condition(annotation: Any) -> bool:
    if is_built_in(annotation):
        return annotation.__name__ == "V1Condition"
    return any(_holds_v1_condition(argument) for argument in get_args(annotation))
