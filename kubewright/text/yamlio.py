"""YAML and JSON files, read and written as kubectl reads them.

PyYAML only tokenises. Its own typing differs from kubectl's (`12:30`, dates, `1e3`, `y`), it keeps the
last of two equal keys silently, and it sets no limits.
"""

import codecs
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from kubewright.model.errors import InputError

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 100
MAX_ALIASED_NODES = 100_000

_WORDS: dict[str, Any] = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "true", "True", "TRUE"], True),
    **dict.fromkeys(["n", "N", "no", "No", "NO", "off", "Off", "OFF", "false", "False", "FALSE"], False),
}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+|(?P<octal>0[0-7]*)|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
Location = tuple[str | int, ...]


def _plain(text: str) -> Any:
    """The value of an unquoted scalar."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    digits = text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        return int(digits, 8 if match["octal"] else 0)
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


@dataclass
class Document:
    value: Any = None
    lines: dict[Location, int] = field(default_factory=dict)

    def line(self, *location: str | int) -> int:
        """The line of a key or item, or of the nearest thing around it."""
        while location and location not in self.lines:
            location = location[:-1]
        return self.lines.get(location, 1)


class _Builder:
    def __init__(self, text: str, source: str, last_key_wins: bool) -> None:
        self._events: Iterator[Any] = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        self._source, self._last_key_wins = source, last_key_wins
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._lines: dict[Location, int] = {}
        self._nodes = self._aliased = 0

    def documents(self) -> Iterator[Document]:
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                self._lines = {}
                if (value := self._node(next(self._events), ())) is not None:
                    yield Document(value, self._lines)

    def _refuse(self, event: Any, problem: str) -> InputError:
        return InputError(f"{self._source}:{event.start_mark.line + 1}: {problem}")

    def _node(self, event: Any, location: Location) -> Any:
        self._lines.setdefault(location, event.start_mark.line + 1)
        if len(location) > MAX_DEPTH:
            raise self._refuse(event, f"nested more than {MAX_DEPTH} levels deep")
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, location)
        start = self._nodes
        self._nodes += 1
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            quoted = event.style or event.tag in ("tag:yaml.org,2002:str", "!")
            value = event.value if quoted else _plain(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._node(item, (*location, index)) for index, item in enumerate(self._children())]
        else:
            value = self._mapping(location)
        if event.anchor:
            self._anchors[event.anchor] = value, self._nodes - start
        return value

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _alias(self, event: Any, location: Location) -> Any:
        if event.anchor not in self._anchors:
            raise self._refuse(
                event, "an alias refers to no earlier anchor; put a value that begins with * in quotes"
            )
        value, size = self._anchors[event.anchor]
        self._nodes += size
        self._aliased += size
        if self._aliased > MAX_ALIASED_NODES:
            raise self._refuse(event, f"aliases expand to more than {MAX_ALIASED_NODES:,} values")
        return self._copy(value, len(location), event)

    def _copy(self, value: Any, depth: int, event: Any) -> Any:
        if depth > MAX_DEPTH:
            raise self._refuse(event, f"nested more than {MAX_DEPTH} levels deep")
        if isinstance(value, dict):
            return {key: self._copy(item, depth + 1, event) for key, item in value.items()}
        return [self._copy(item, depth + 1, event) for item in value] if isinstance(value, list) else value

    def _mapping(self, location: Location) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for event in self._children():
            if not isinstance(event, yaml.ScalarEvent):
                raise self._refuse(event, "a key must be plain text")
            key = event.value if event.style else _plain(event.value)
            key = key if isinstance(key, str) else json.dumps(key)
            if key in own and not self._last_key_wins:
                raise self._refuse(
                    event, f"{key!r} is set twice, first on line {self._lines[*location, key]}"
                )
            self._lines[*location, key] = event.start_mark.line + 1  # type: ignore[union-attr]
            value = self._node(next(self._events), (*location, key))
            if key != "<<" or event.style:
                own[key] = value
                continue
            for other in value if isinstance(value, list) else [value]:
                if not isinstance(other, dict):
                    raise self._refuse(event, "<< takes a mapping, or a list of mappings")
                merged = other | merged
        return merged | own


def read_text(path: Path) -> str:
    """A file's text with Unix line ends, from UTF-8, UTF-16 or UTF-32."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    return decode_text(data, str(path))


def decode_text(data: bytes, source: str) -> str:
    if len(data) > MAX_BYTES:
        raise InputError(f"{source}: larger than {MAX_BYTES // 2**20} MiB")
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8-sig")
    if encoding == "utf-8-sig" and b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        return re.sub(r"\r\n?", "\n", data.decode(encoding))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{source}:{line}: not UTF-8 or UTF-16 text; save it as UTF-8") from None


def load_documents(text: str, source: str, *, last_key_wins: bool = False) -> list[Document]:
    """The documents that are not empty. A key that is set twice is refused, unless `last_key_wins`."""
    if text.lstrip().startswith("{"):
        # JSON writes a character beyond U+FFFF as two escapes, which YAML does not allow.
        pair = r"(?<!\\)(?:\\\\)*\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w"
        text = re.sub(pair, lambda match: match[0][:-12] + json.loads(f'"{match[0][-12:]}"'), text)
        # JSON objects in a row, as jq prints them.
        text = re.sub(r"(?<=\})(\s*\n)\{", r"\1--- {", text)
    try:
        return list(_Builder(text, source, last_key_wins).documents())
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        tab = "\t" in "".join(text.split("\n")[line : line + 1])
        hint = "; indent with spaces, not tabs" if tab else "; it has no-break spaces" * ("\xa0" in text)
        raise InputError(f"{source}:{line + 1}: not valid YAML: {error.problem}{hint}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{source}: not valid YAML: {str(error).splitlines()[0]}") from None


def read_objects(path: Path) -> list[dict[str, Any]]:
    """The Kubernetes objects in a file, with any List opened."""
    return [obj for obj, _ in load_objects(read_text(path), str(path))]


def load_objects(text: str, source: str) -> list[tuple[dict[str, Any], int]]:
    """Each object, and the line on which its document starts."""
    objects = []
    for document in load_documents(text, source):
        value = document.value
        if isinstance(value, dict) and str(value.get("kind")).endswith("List") and "items" in value:
            implied = {"apiVersion": value.get("apiVersion"), "kind": value["kind"].removesuffix("List")}
            value = [implied | item if isinstance(item, dict) else item for item in value["items"] or []]
        for item in value if isinstance(value, list) else [value]:
            if not (
                isinstance(item, dict) and all(isinstance(item.get(k), str) for k in ("apiVersion", "kind"))
            ):
                raise InputError(
                    f"{source}:{document.line()}: not a Kubernetes object: needs apiVersion and kind"
                )
            objects.append((item, document.line()))
    return objects


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = "|" if "\n" in text else None if isinstance(_plain(text), str) else '"'
        if re.search("[\x85\u2028\u2029]", text):
            style = '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def dump(*documents: Any) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)


def is_plain(text: str) -> bool:
    """Whether it can be written without quotes."""
    return dump([text]) == f"- {text}\n"
