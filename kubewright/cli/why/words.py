"""Times, lists and messages, made short enough for the screen."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

from rich.text import Text

COLOURS = {"ok": "green", "done": "green", "waiting": "yellow", "failed": "red", "paused": "yellow"}
COLOURS["missing"] = "yellow"
_MESSAGE = 300
_STEERING = r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
"""Control characters, and those that turn the direction of writing."""


def printable(text: str, length: int = _MESSAGE) -> str:
    """One line. A message is anybody's text, and must not steer the terminal."""
    line = " ".join(re.sub(_STEERING, " ", text).split())
    return line if len(line) <= length else line[: length - 3] + "..."


def with_state(state: str, text: str) -> Text:
    return Text.assemble((f"{state:7}", COLOURS.get(state, "dim")), "  ", printable(text, 600))


def span(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 100:
        return f"{seconds:.0f}s"
    minutes = round(seconds / 60)
    if minutes < 100:
        return f"{minutes}m"
    return f"{minutes // 60}h{minutes % 60:02}m" if minutes < 48 * 60 else f"{minutes // (24 * 60)}d"


def age(moment: str) -> float:
    return (datetime.now(UTC) - datetime.fromisoformat(moment)).total_seconds()


def ago(moment: str) -> str:
    return f"{span(age(moment))} ago" if age(moment) >= 1 else "just now"


def some(words: Sequence[str], most: int, others: int = 0) -> str:
    left_out = len(words[most:]) + others
    if not words:
        return f"{left_out} fields"
    return ", ".join(words[:most]) + (f" and {left_out} more" if left_out else "")


def first(lines: list[Text], most: int) -> list[Text]:
    if len(lines) <= most:
        return lines
    return [*lines[: most - 1], Text(f"and {len(lines) - most + 1} more", "dim")]
