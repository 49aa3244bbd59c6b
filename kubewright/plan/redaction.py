"""Keeps Secret values out of a plan. It shows whole files, so it must hide more than a log line has to."""

import re

from kubewright.text.redaction import Redactor

_SHORTEST_LINE = 12
_NO_SECRETS = ("true", "false", "True", "False")
_ECHO = re.compile(r'^.*?is invalid: patch: Invalid value: "(?:[^"\\]|\\.)*": ', re.DOTALL)


class LineRedactor(Redactor):
    """Also hides each long line of a value. A key that is indented into a file is no longer the same text."""

    def __init__(self) -> None:
        super().__init__()
        self._split: set[str] = set()

    def _catch_up(self) -> None:
        super()._catch_up()
        for value in self._spellings.keys() - self._split:
            self._split.add(value)
            lines = [line.strip() for line in value.splitlines()]
            for line in lines if len(lines) > 1 else ():
                if len(line) >= _SHORTEST_LINE:
                    self.hide(line)
        super()._catch_up()
        for word in _NO_SECRETS:
            self._spellings.pop(word, None)


def without_echo(message: str) -> str:
    """The refusal of a patch that does not decode quotes the whole object before it names the cause."""
    return _ECHO.sub("", message)
