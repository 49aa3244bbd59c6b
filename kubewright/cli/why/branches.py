"""Draws the tree of children in a few lines. Those in trouble get the room first."""

from collections.abc import Callable

from rich.text import Text

from kubewright.cli.why.words import first, printable, some, with_state
from kubewright.model.base import Json

_LINES, _LINES_BELOW, _PODS, _WIDTH = 15, 4, 3, 52


def branches(children: list[Json], name_of: Callable[[Json], str]) -> list[Text]:
    return first(_draw(children, name_of, "", _LINES), 2 * _LINES)


def _draw(nodes: list[Json], name_of: Callable[[Json], str], indent: str, room: int) -> list[Text]:
    if indent and all(
        node["kind"] == "Pod" for node in nodes
    ):  # their workload has counted those that are well
        nodes, room = [node for node in nodes if not _is_well(node)], _PODS
    if len(nodes) > room:
        nodes = _merged(nodes)
    shown, left_out = nodes, list[Json]()
    if len(nodes) > room:
        ranked = sorted(nodes, key=lambda node: (_is_well(node), _only_exists(node)))
        left_out = ranked[room - 1 :]
        shown = sorted(ranked[: room - 1], key=lambda node: (node["kind"], node["name"]))
    spare = room - len(shown)
    width = min(max((len(name_of(node)) for node in shown), default=0), _WIDTH)
    lines = []
    for node in shown:
        is_last = node is shown[-1] and not left_out
        name = f"{indent}{'└─' if is_last else '├─'} {printable(name_of(node)):{width}}  "
        summary = "" if _only_exists(node) else node["health"]["summary"]
        lines.append(Text(name) + with_state(node["health"]["state"], summary))
        if spare > 0 or not _is_well(node):
            deeper = indent + ("   " if is_last else "│  ")
            below = _draw(node["children"], name_of, deeper, max(spare, _LINES_BELOW))
            spare -= len(below)
            lines += below
        elif any(child["kind"] != "Pod" for child in node["children"]):
            lines[-1].append(f" (and {len(node['children'])} below it)", "dim")
    if left_out:
        count, troubled = (
            sum(node.get("count", 1) for node in left_out),
            sum(not _is_well(n) for n in left_out),
        )
        lines.append(Text(f"{indent}└─ and {count} more, {troubled or 'none'} in trouble", "dim"))
    return lines


def _merged(nodes: list[Json]) -> list[Json]:
    """With one node for all those of a kind of which there is nothing to say."""
    plain: dict[tuple[str, str], list[Json]] = {}
    for node in filter(_only_exists, nodes):
        plain.setdefault((node["kind"], node["namespace"]), []).append(node)
    merged = [
        alike[0] | {"name": some([node["name"] for node in alike], 2), "count": len(alike)}
        for alike in plain.values()
    ]
    others = [node for node in nodes if not _only_exists(node)]
    return sorted([*merged, *others], key=lambda node: (node["kind"], node["name"]))


def _only_exists(node: Json) -> bool:
    return node["health"]["summary"] == "exists" and not node["children"]


def _is_well(node: Json) -> bool:
    return node["health"]["state"] in ("ok", "unknown") and all(map(_is_well, node["children"]))
