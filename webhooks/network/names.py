"""Uniqueness of names that are looked up ignoring case."""

from collections.abc import Collection, Iterable, Iterator


def repeats(names: Iterable[str], stored: Collection[str]) -> Iterator[tuple[int, str]]:
    """The index of each name that repeats an earlier one, and the message for it.

    Two that differ only by case pass if both are `stored`, since neither could be removed.
    """
    earlier: dict[str, list[str]] = {}
    for index, name in enumerate(names):
        alike = earlier.setdefault(name.lower(), [])
        if name in alike:
            yield index, f"{name} is listed twice"
        elif alike and not all(each in stored for each in (name, *alike)):
            yield index, f"{name} differs from {alike[0]} only by case"
        alike.append(name)
