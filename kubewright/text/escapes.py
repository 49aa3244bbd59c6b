"""Undoes the escapes of JSON, Python, Go and URLs in a text, and keeps track of where each part was."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

DEEPEST = 4
"""How many layers are undone. JSON in JSON in an exception in a dict has four."""

_BACKSLASH = re.compile(
    r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}"  # a surrogate pair
    r"|\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|[abfnrtv\\/'\"])"
)
_PERCENT = re.compile(r"%[0-9a-fA-F]{2}")
_CONTROLS = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}


@dataclass(frozen=True)
class Reading:
    """A text with some of its layers of escapes undone."""

    text: str
    positions: Sequence[int]
    """Where each character starts in the original text, and last where that ends."""

    def spans_of(self, part: str) -> Iterator[tuple[int, int]]:
        """The start and end of each occurrence, in the original text."""
        start = self.text.find(part)
        while start >= 0:
            end = start + len(part)
            yield self.positions[start], self.positions[end]
            start = self.text.find(part, end)


def readings(text: str) -> list[Reading]:
    """The text as it is, and with each sequence of up to `DEEPEST` layers undone."""
    found = {text: Reading(text, range(len(text) + 1))}
    newest = list(found.values())
    for _ in range(DEEPEST):
        outer, newest = newest, []
        for reading in outer:
            for escape in (_BACKSLASH, _PERCENT):
                inner = _undo(escape, reading)
                if inner.text not in found:
                    found[inner.text] = inner
                    newest.append(inner)
    return list(found.values())


def _undo(escape: re.Pattern[str], reading: Reading) -> Reading:
    pieces: list[str] = []
    positions: list[int] = []
    done = 0
    for match in escape.finditer(reading.text):
        pieces += [reading.text[done : match.start()], _character(match[0])]
        positions += reading.positions[done : match.start() + 1]
        done = match.end()
    if not pieces:
        return reading
    positions += reading.positions[done:]
    return Reading("".join(pieces) + reading.text[done:], positions)


def _character(escape: str) -> str:
    if escape.startswith("%"):
        return chr(int(escape[1:], 16))
    if len(escape) == 2:
        return _CONTROLS.get(escape[1], escape[1])
    codes = escape[2:].split("\\u")
    return join_surrogates("".join(chr(int(code, 16)) for code in codes))


def join_surrogates(text: str) -> str:
    """Each pair becomes the one character that JSON means by it."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
