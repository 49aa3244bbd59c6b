"""Prints reports. In a watch, a terminal is redrawn, and anything else gets each report that is new."""

import json
from contextlib import ExitStack
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.text import Text

from kubewright.cli.why.screen import rows_of
from kubewright.cli.why.words import printable
from kubewright.model.base import Json

_HEADING = 11


class Display:
    def __init__(self, *, as_json: bool, watch: bool) -> None:
        self._as_json, self._watch = as_json, watch
        self._console = Console(highlight=False)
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
            print(json.dumps(report, indent=None if self._watch else 2), flush=True)
        self._last = report

    def _print_text(self, report: Json, text: Text) -> None:
        console = self._console
        text.plain = text.plain.encode(console.encoding, "replace").decode(console.encoding)
        if self._watch and console.is_terminal and not console.is_dumb_terminal:
            self._live = self._live or self._stack.enter_context(Live(console=console, auto_refresh=False))
            self._live.update(text, refresh=True)
        elif report != self._last:
            if self._last:
                console.print("\n---")
            console.print(text, soft_wrap=True)
        self._last = report

    def _layout(self, report: Json) -> Text:
        """Headings on the left. Only on a terminal is a long line wrapped, so that `grep` finds it whole."""
        lines, margin = [], 0
        for heading, line in rows_of(report):
            margin = _HEADING if heading else margin
            pieces = [line]
            if self._console.is_terminal and line:
                pieces = self._wrapped(line, max(self._console.width - margin, 30))
            for number, piece in enumerate(pieces):
                lines.append(Text.assemble((f"{'' if number else heading:{margin}}", "bold"), piece))
        for line in lines:
            line.rstrip()
        return Text("\n").join(lines)

    def _wrapped(self, line: Text, width: int) -> list[Text]:
        if line.cell_len <= width:
            return [line]
        first, *rest = line.wrap(self._console, width - 4)
        return [first, *(Text("    ") + piece for piece in rest)]
