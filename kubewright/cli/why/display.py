"""Prints reports. In a watch, a terminal is redrawn, and anything else gets each report that is new."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.text import Text

from kubewright.cli.why.screen import Section, sections_of
from kubewright.cli.why.words import printable
from kubewright.model.base import Json
from kubewright.model.errors import InputError

_HEADING = 11


class ReaderGone(Exception):
    """Nobody reads the output any more, as under `| head`."""


class Display:
    def __init__(self, *, as_json: bool, watch: bool) -> None:
        self._as_json, self._watch = as_json, watch
        self._console = Console(highlight=False)
        self._redraws = watch and self._console.is_terminal and not self._console.is_dumb_terminal
        self._live: Live | None = None
        self._last: Json | None = None
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def show(self, report: Json) -> None:
        if self._as_json:
            self._print_json(report)
        else:
            self._print_text(report, self._layout(report))

    def interrupt(self, message: str) -> None:
        """In a watch: there is no report for now."""
        if self._as_json:
            self._print_json({"error": message})
        else:
            self._print_text({"error": message}, Text(printable(message), "red"))

    def _print_json(self, report: Json) -> None:
        if report != self._last:
            with _writing():
                print(json.dumps(report, indent=None if self._watch else 2), flush=True)
        self._last = report

    def _print_text(self, report: Json, text: Text) -> None:
        console = self._console
        text.plain = text.plain.encode(console.encoding, "replace").decode(console.encoding)
        if self._redraws:
            self._live = self._live or self._stack.enter_context(Live(console=console, auto_refresh=False))
            self._live.update(text, refresh=True)
        elif report != self._last:
            with _writing():
                with console.capture() as captured:  # on a broken pipe, the console would exit with 1
                    if self._last:
                        console.print("\n---")
                    console.print(text, soft_wrap=True)
                print(captured.get(), end="", flush=True)
        self._last = report

    def _layout(self, report: Json) -> Text:
        """Headings on the left. Only on a terminal is a long line wrapped, so that `grep` finds it whole."""
        sections = [(heading, self._wrap_all(heading, lines)) for heading, lines in sections_of(report)]
        if self._redraws:  # what is redrawn cannot be scrolled
            sections = fitted(sections, self._console.height - 1)
        lines = []
        for heading, pieces in sections:
            margin = _HEADING if heading else 0
            for number, piece in enumerate(pieces):
                lines.append(Text.assemble((f"{'' if number else heading:{margin}}", "bold"), piece))
        for line in lines:
            line.rstrip()
        return Text("\n").join(lines)

    def _wrap_all(self, heading: str, lines: list[Text]) -> list[Text]:
        if not self._console.is_terminal:
            return lines
        width = max(self._console.width - (_HEADING if heading else 0), 30)
        return [piece for line in lines for piece in self._wrapped(line, width)]

    def _wrapped(self, line: Text, width: int) -> list[Text]:
        if line.cell_len <= width:
            return [line]
        first, *rest = line.wrap(self._console, width - 4)
        return [first, *(Text("    ") + piece for piece in rest)]


def fitted(sections: list[Section], height: int) -> list[Section]:
    """The longest sections are cut short, so that the last ones are still seen."""
    most = max(len(lines) for _, lines in sections)
    while most > 2 and sum(min(len(lines), most) for _, lines in sections) > height:
        most -= 1
    return [
        (heading, lines if len(lines) <= most else [*lines[: most - 1], Text("...", "dim")])
        for heading, lines in sections
    ]


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # Or Python would try again at its exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise ReaderGone from None
        raise InputError(f"cannot write the report: {error.strerror}") from None
