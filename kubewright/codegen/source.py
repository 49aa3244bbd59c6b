"""Writing Python source: names, text that stays text, templates and formatting."""

import builtins
import importlib.util
import json
import keyword
import re
import subprocess
import sys
import textwrap
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

import kubewright
from kubewright.codegen.tree import Tree
from kubewright.text import yamlio

RESERVED_CLASSES = frozenset({*kubewright.__all__, *dir(builtins), "Annotated", "Any", "Field", "Literal"})
"""Names that generated modules import, or that Python has."""
_WIDTH = 100


def snake_case(text: str) -> str:
    """`podCIDRs` as `pod_cidrs`. The result may be empty, or start with a digit."""
    words = re.findall(r"[A-Z]{2,}s(?![a-z])|[A-Z]+v\d+|[A-Z]+\d*(?![a-z])|[A-Z]?[a-z\d]+", text)
    return "_".join(words).lower()


def pascal_case(text: str) -> str:
    return "".join(word[0].upper() + word[1:] for word in re.findall(r"[A-Za-z0-9]+", text))


def class_name(kind: str) -> str:
    return f"{kind}Resource" if kind in RESERVED_CLASSES or keyword.iskeyword(kind) else kind


def docstring(text: str) -> str:
    """`text` as a string literal, indented for a class body."""
    lines = [
        wrapped
        for paragraph in re.sub(r"(?<=\S)\n(?=[^\s*-])", " ", text.strip()).split("\n")
        for wrapped in textwrap.wrap(paragraph, _WIDTH, break_long_words=False, break_on_hyphens=False)
        or [""]
    ]
    escaped = [
        "".join(c if c.isprintable() and c != "\\" else ascii(c)[1:-1] for c in line) for line in lines
    ]
    body = re.sub(r'"(?="|\Z)', r'\\"', "\n".join(escaped))
    return textwrap.indent(f'"""{body}\n"""' if len(lines) > 1 else f'"""{body}"""', "    ")


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["quoted"] = json.dumps
    environment.filters["comment"] = lambda text: json.dumps(text)[1:-1]
    environment.filters["scalar"] = lambda text: text if yamlio.is_plain(text) else json.dumps(text)
    return environment


def render(template: str, /, **values: Any) -> str:
    return _templates().get_template(f"{template}.j2").render(values)


def module_file(module: str) -> str:
    return module.replace(".", "/") + ".py"


def create_module(tree: Tree, module: str, text: str) -> None:
    """Write a module and the packages above it, where they do not exist."""
    parts = module.split(".")
    for depth in range(1, len(parts)):
        tree.create("/".join([*parts[:depth], "__init__.py"]), "")
    tree.create(module_file(module), text)


def format_new_files(tree: Tree) -> None:
    """Sort the imports of the Python files just made, and lay them out, if ruff is installed."""
    made = [name for name, change in tree.changes.items() if change == "created" and name.endswith(".py")]
    if made and importlib.util.find_spec("ruff"):
        for action in (["check", "--select=I,F401", "--fix-only"], ["format"]):
            command = [sys.executable, "-P", "-m", "ruff", *action, "--no-cache", "--quiet", *made]
            subprocess.run(command, cwd=tree.root, capture_output=True, check=False)
