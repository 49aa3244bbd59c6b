"""A plan as text: a short summary, and then what each object would have done."""

import difflib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import Console
from rich.text import Text

from kubewright.model.merge import MISSING
from kubewright.plan.ledger import Ref
from kubewright.plan.result import FieldDiff, Plan, PlannedChange, PlannedEffect, Stop
from kubewright.text import yamlio

_STYLES = {
    "delete": "bold red",
    "replace": "bold red",
    "adopt": "cyan",
    "update": "yellow",
    "create": "green",
}
"""The gravest first."""
_SIGNS = {"delete": "-", "replace": "!", "adopt": ">", "update": "~", "create": "+"}
_LONGEST_INLINE = 40
_KINDS_IN_A_LINE = 8


def render_plan(console: Console, plan: Plan, namespaces: Sequence[str], *, verbose: bool) -> str:
    """The text for that console, in colour if it takes that."""
    lines = [*_summary(plan, namespaces), *_details(plan, verbose), *_footnotes(plan)]
    for line in lines:
        line.plain = _printable(line.plain, console.encoding)
    with console.capture() as captured:
        console.print(Text("\n").join(lines))
    return captured.get()


def _printable(text: str, encoding: str) -> str:
    """Whoever wrote an object must not be able to move the reader's cursor. The length stays."""
    return re.sub(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]", " ", text).encode(encoding, "replace").decode(encoding)


def _counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def _summary(plan: Plan, namespaces: Sequence[str]) -> Iterator[Text]:
    outside = [effect for effect in plan.effects if effect.is_change]
    total = len(plan.changes) + len(outside)
    found = _counted(total, "change") if total else "No changes found" if plan.errors else "No changes"
    if plan.objects:
        reached = plan.namespaces if namespaces and plan.namespaces else namespaces
        rest = f", from {_counted(plan.objects, 'object')}{_place(reached)}."
    elif total:
        rest = ". No controller that was planned reacts."
    else:
        rest = f". There is no object to plan{_place(namespaces)}."
    yield Text.assemble((found, "bold"), rest)
    for action, style in _STYLES.items():
        kinds = Counter(change.target.kind.name for change in plan.changes if change.action == action)
        kinds.update("outside the cluster" for effect in outside if effect.action == action)
        if kinds:
            parts = [f"{count:,} {name}" for name, count in kinds.most_common(_KINDS_IN_A_LINE)]
            others = kinds.total() - sum(count for _, count in kinds.most_common(_KINDS_IN_A_LINE))
            parts += [f"{others:,} more"] if others else []
            yield Text.assemble("  ", (f"{_word(action):8}", style), ", ".join(parts))
    restarts = sum(change.restarts_pods for change in plan.changes)
    if restarts:
        yield Text(f"  {_counted(restarts, 'change restarts', 'changes restart')} pods.", "bold")
    claims = sum(_loses_data(change) for change in plan.changes)
    if claims:
        yield Text(f"  {_counted(claims, 'claim loses its', 'claims lose their')} data.", "bold red")
    failing = len({stop.target for stop in (*plan.failing, *plan.errors)})
    waiting = len({stop.target for stop in plan.waiting})
    if failing:
        yield Text(f"  {_counted(failing, 'object')} would fail.", "bold red")
    if waiting:
        yield Text(f"  For {_counted(waiting, 'object')}, the plan ends at a wait.")
    if plan.skipped:
        yield Text(f"  {_counted(len(plan.skipped), 'controller is', 'controllers are')} skipped.", "bold")


def _place(namespaces: Sequence[str]) -> str:
    if len(namespaces) > 1:
        return f" in {len(namespaces):,} namespaces"
    return f" in namespace {namespaces[0]}" if namespaces else " in all namespaces"


def _loses_data(change: PlannedChange) -> bool:
    return change.target.kind.name == "PersistentVolumeClaim" and change.action in ("delete", "replace")


def _word(action: str) -> str:
    """What destroys something stands out without colour too."""
    return action.upper() if action in ("delete", "replace") else action


def _details(plan: Plan, verbose: bool) -> Iterator[Text]:
    sections: defaultdict[Ref | None, list[Text]] = defaultdict(list)
    order = list(_STYLES)
    own_first = sorted(plan.changes, key=lambda each: (each.owner is not None, order.index(each.action)))
    for change in own_first:
        section = sections[change.owner or change.target]
        section += _change(change)
        if verbose and change.new_object:
            section += [Text(f"      {line}", "dim") for line in _lines(change.new_object())]
    for effect in plan.effects:
        sections[effect.owner].append(_effect(effect))
    for stop in plan.waiting:
        sections[stop.target].append(_stop("The plan ends here", stop, "dim"))
    for stop in (*plan.failing, *plan.errors):
        sections[stop.target].append(_stop("The pass would fail", stop, "red"))
    for owner, lines in sections.items():
        yield Text()
        yield Text(str(owner) if owner else "When the controllers start", "bold")
        yield from lines


def _change(change: PlannedChange) -> Iterator[Text]:
    kind, (namespace, name) = change.target
    if change.generate_name:
        name = f"{change.generate_name}*"
    if change.owner and namespace not in ("", change.owner.key[0]):
        name = f"{namespace}/{name}"
    line = Text(
        f"  {_SIGNS[change.action]} {_word(change.action)} {kind.name} {name}", _STYLES[change.action]
    )
    if change.restarts_pods:
        line.append("  (restarts pods)", "bold")
    if _loses_data(change):
        line.append("  (loses its data)", "bold")
    yield line
    for each in change.diff:
        yield from _field(each)


def _field(diff: FieldDiff) -> Iterator[Text]:
    before, after = _inline(diff.before), _inline(diff.after)
    if before is None or after is None:
        yield Text(f"      {diff.path}:")
        hunks = difflib.unified_diff(_lines(diff.before), _lines(diff.after), n=1, lineterm="")
        for line in list(hunks)[3:]:
            style = {"-": "red", "+": "green"}.get(line[0], "dim")
            yield Text("          ..." if line[0] == "@" else f"        {line[0]} {line[1:]}", style)
    elif diff.before is MISSING:
        yield Text(f"    + {diff.path}: {after}", "green")
    elif diff.after is MISSING:
        yield Text(f"    - {diff.path}: {before}", "red")
    else:
        yield Text.assemble(f"      {diff.path}: ", (before, "red"), " -> ", (after, "green"))


def _inline(value: Any) -> str | None:
    """None for a value that needs lines of its own."""
    if value is MISSING:
        return ""
    if isinstance(value, str):
        if "\n" in value:
            return None
        return (
            value
            if value in ("[redacted]", "[binary]") or yamlio.is_plain(value)
            else json.dumps(value, ensure_ascii=False)
        )
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_INLINE else None


def _lines(value: Any) -> list[str]:
    if value is MISSING:
        return []
    if isinstance(value, str):
        return value.split("\n")
    return yamlio.dump(value).removesuffix("...\n").splitlines()


def _effect(effect: PlannedEffect) -> Text:
    if effect.is_change:
        sign, style = _SIGNS[effect.action], _STYLES[effect.action]
        return Text(f"  {sign} {_word(effect.action)} {effect.what}  (outside the cluster)", style)
    return Text(f"  * {effect.action} {effect.what}  (not made)", "magenta")


def _stop(title: str, stop: Stop, style: str) -> Text:
    is_the_usual_one = stop.controller in ("", stop.target.kind.name.lower())
    whose = "" if is_the_usual_one else f" ({stop.controller})"
    return Text(f"  {title}{whose}: {stop.message}", style)


def _footnotes(plan: Plan) -> Iterator[Text]:
    if plan.skipped or plan.notes:
        yield Text()
    for each in plan.skipped:
        yield Text(f"The controller {each.controller} is skipped. {each.advice}", "yellow")
    for note in plan.notes:
        yield Text(note)
