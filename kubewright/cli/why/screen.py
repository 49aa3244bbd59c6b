"""A report as one screen. What does not fit is counted, and is whole in `-o json`."""

import re
from collections.abc import Iterator

from rich.text import Text

from kubewright.cli.why.branches import branches
from kubewright.cli.why.words import COLOURS, age, ago, first, printable, some, span, with_state
from kubewright.model.base import Json

Section = tuple[str, list[Text]]
"""A heading, and the lines beside it."""
_VERDICTS = {"ok": "is fine", "waiting": "is waiting", "failed": "is failing", "unknown": "exists"}
_VERDICTS["paused"] = "is paused"
_VERBS = {"create": "created", "update": "updated", "delete": "deleted", "evict": "evicted"}
_VERBS |= {"exec": "ran a command in", "port-forward": "connected to", "request": "sent"}
_TRIGGERS = {"start": "the manager started", "requeue": "it asked to run again", "retry": "a retry"}
# The most lines of each sort, and the most names or paths in a line.
_CAUSES, _STEPS, _PASSES, _WRITES = 5, 5, 10, 4
_NAMES, _PATHS = 6, 6
_LONG_PASS_SECONDS = 10


def sections_of(report: Json) -> list[Section]:
    """The first has no heading: it gives the verdict."""
    screen = _Screen(report)
    return [("", screen.verdict()), *(section for section in screen.sections() if section[1])]


class _Screen:
    def __init__(self, report: Json) -> None:
        self._report = report
        self._controllers: list[Json] = report["controllers"]

    def _name(self, thing: Json) -> str:
        """Without the namespace, where that is the object's own."""
        if thing["namespace"] in ("", self._report["namespace"]):
            return f"{thing['kind']} {thing['name']}".strip()
        return f"{thing['kind']} {thing['namespace']}/{thing['name']}".strip()

    def verdict(self) -> list[Text]:
        report = self._report
        state, summary = report["health"]["state"], report["health"]["summary"]
        words, details = _VERDICTS[state], list(report["waitingFor"])
        if state == "ok":
            words = "exists" if summary == "exists" else f"{words}: {summary}"
        for each in self._controllers:
            upcoming = each["next"]
            if upcoming["state"] == "running" and age(upcoming["at"]) > _LONG_PASS_SECONDS:
                details.append(f"a pass of {each['name']} has been running for {span(age(upcoming['at']))}")
        if report["deletedAt"]:
            words = f"is being deleted (since {ago(report['deletedAt'])})"
            details = [each for each in details if not each.startswith("being deleted")]
            if report["finalizers"]:
                details.append(f"held by the finalizers {', '.join(report['finalizers'])}")
        place = "/".join(filter(None, [report["namespace"], report["name"]]))
        title = Text.assemble(
            (f"{report['kind']} {place} ", "bold"), (printable(words), COLOURS.get(state, ""))
        )
        return [title, *first([Text(f"  {printable(each, 600)}") for each in details], _CAUSES), Text()]

    def sections(self) -> Iterator[Section]:
        report, controllers = self._report, self._controllers
        yield "Owner", first([Text(self._owner(each)) for each in report["owners"]], _STEPS)
        yield "Written", self._last_write()
        if not any(each["steps"] for each in controllers):
            yield "Status", self._conditions()
        yield "Steps", self._states([step for each in controllers for step in each["steps"]])
        yield "Parts", self._states([part for each in controllers for part in each["parts"]])
        yield "Children", self._children()
        for each in controllers:
            if len(controllers) > 1:
                yield (
                    "Controller",
                    [Text.assemble((each["name"], "bold"), "  ", with_state(each["outcome"], ""))],
                )
            yield "Reads", self._reads(each)
            yield "Passes", self._passes(each)
            yield "Next", [Text(printable(self._next(each)))]
        if not controllers and report["health"]["state"] != "ok":
            yield "Warnings", [self._warning(each) for each in report["warnings"][:3]]
        yield (
            "Manager",
            [Text(printable(f"{each['project']}, in {each['location']}")) for each in report["managers"]],
        )
        yield "Note", first([Text(printable(each, 600), "yellow") for each in report["notes"]], _CAUSES)

    def _owner(self, owner: Json) -> str:
        text = self._name(owner)
        if not owner["kind"]:
            text += f", of the controller {owner['controller']}"
        if owner["part"]:
            text += f" (part {owner['part']})"
        if owner["gone"]:
            text += ", which is gone"
        if owner["owners"]:
            text += f", which belongs to {some([self._owner(each) for each in owner['owners']], 2)}"
        return printable(text)

    def _last_write(self) -> list[Text]:
        last, report = self._report["lastWrite"], self._report
        if last is None:
            return []
        is_itself = all(last["object"][key] == report[key] for key in ("kind", "name"))
        when = ago(last["at"]) if is_itself else f"{self._name(last['object'])}: {ago(last['at'])}"
        if not last["writes"]:
            unknown = ", by a pass that the manager does not remember" if report["managers"] else ""
            return [Text(when + unknown)]
        writer = self._name(last["by"]) if last["by"] else "an object"
        lines = [Text(f"{when}, by a pass over {writer}:")]
        if last["pass"]:
            lines.append(self._pass(last["pass"]))
        else:
            lines = [Text(f"{when}, by a pass over {writer}, which you may not read")]
        return lines + self._writes(last["writes"], 0)

    def _conditions(self) -> list[Text]:
        conditions = self._report["conditions"]
        lines = []
        for each in conditions:
            if each["status"] != "True" or each["outdated"]:
                why = each["message"] or each["reason"]
                text = f"{each['type']} is {each['status']}" + (f": {why}" if why else "")
                lines.append(Text(printable(text) + (" (for an earlier spec)" if each["outdated"] else "")))
        true = [each["type"] for each in conditions if each["status"] == "True" and not each["outdated"]]
        summary = [Text(printable(f"True: {some(true, 2 * _NAMES)}"))] if true else []
        return summary + first(lines, _STEPS)

    def _states(self, states: list[Json]) -> list[Text]:
        done = [each["name"] for each in states if each["state"] == "done"]
        lines = [with_state("done", some(done, 2 * _NAMES))] if done else []
        rest = [each for each in states if each["state"] != "done"]
        return lines + first(
            [with_state(each["state"], f"{each['name']}: {each['message']}") for each in rest], _STEPS
        )

    def _children(self) -> list[Text]:
        children = self._report["children"]
        if not children:
            return [Text("none", "dim")] if self._controllers else []
        return branches(children, self._name)

    def _reads(self, controller: Json) -> list[Text]:
        if controller["outcome"] == "new":
            return [Text("not known until a pass has ended", "dim")]
        missing: list[str] = []
        present: list[str] = []
        kinds = {read["kind"] for read in controller["reads"] if read["name"] or "selector" in read}
        for read in sorted(controller["reads"], key=lambda read: not read["name"]):
            if "selector" in read:
                where = {self._report["namespace"]: "", "": " anywhere"}.get(read["namespace"])
                text = f"every {read['kind']}" + (f" in {read['namespace']}" if where is None else where)
                present.append(text + (f" with {read['selector']}" if read["selector"] else ""))
            elif read["name"]:
                (present if read["exists"] else missing).append(self._name(read))
            elif read["kind"] not in kinds:
                present.append(f"whether the cluster has {read['kind']}")
        lines = [with_state("missing", some(missing, _NAMES))] if missing else []
        if present:
            lines.append(Text(printable(some(present, _NAMES, controller["moreReads"]), 600)))
        return lines or [Text("nothing but itself and its children", "dim")]

    def _passes(self, controller: Json) -> list[Text]:
        passes, shown = controller["passes"], 0
        lines: list[Text] = []
        for each in passes:
            if len(lines) >= max(_PASSES // len(self._controllers), 3):
                break
            shown += 1
            lines += [self._pass(each), *self._writes(each["writes"], each["moreWrites"])]
        notes = [f"{len(passes) - shown} earlier in -o json"] if len(passes) > shown else []
        if controller["forgotten"]:
            notes.append(
                "older passes are forgotten" if passes else "its passes are forgotten, to save memory"
            )
        if notes or not passes:
            lines.append(Text("; ".join(notes) or "none has ended yet", "dim"))
        return lines

    def _trigger(self, trigger: str) -> str:
        return _TRIGGERS.get(trigger) or trigger.replace(f" {self._report['namespace']}/", " ", 1)

    def _pass(self, told: Json) -> Text:
        outcome = told["outcome"]
        text = f"trigger: {self._trigger(told['trigger'])}"
        if told["count"] > 1:
            text += f" ({told['count']} times)"
        if outcome == "conflict":
            text += "; it wrote on stale data, which is tried again"
        elif told["message"] and told["message"] not in self._report["waitingFor"]:
            text += f"; {printable(told['message'], 100)}"
        took = "" if told["seconds"] is None else span(told["seconds"])
        times = f"{ago(told['startedAt']):9} {took:>6}  "
        return Text.assemble(times, (f"{outcome:7}  ", COLOURS.get(outcome, "dim")), printable(text))

    def _writes(self, writes: list[Json], more: int) -> list[Text]:
        """An update has a line of its own, with its fields. The others share one for each action."""
        grouped: dict[tuple[str, str], list[str]] = {}
        left_out: dict[tuple[str, str], int] = {}
        for write in writes:
            is_update = write["action"] == "update"
            group = write["action"], self._name(write) if is_update else ""
            paths = [re.sub(r"^(status\.conditions)\[\d+]$", r"\1", path) for path in write["paths"]]
            grouped.setdefault(group, []).extend(paths if is_update else [self._name(write)])
            left_out[group] = left_out.get(group, 0) + write["morePaths"]
        lines = []
        for (action, name), words in grouped.items():
            others = left_out[action, name]
            what = some(list(dict.fromkeys(words)), _PATHS, others) if words or others else "no change"
            text = f"{_VERBS.get(action, action)} {name}{': ' if name else ''}{what}"
            lines.append(Text(printable(text, 400), "cyan"))
        if more:
            lines.append(Text(f"and {more} more writes", "dim"))
        return [Text("  ") + line for line in first(lines, _WRITES)]

    def _next(self, controller: Json) -> str:
        state, at, trigger = (controller["next"][key] for key in ("state", "at", "trigger"))
        change = "when it, a child or something that it reads changes"
        if state == "running":
            text = f"a pass is running, which began {ago(at)} ({self._trigger(trigger)})"
            inside = controller["next"].get("inside")
            return f"{text}, and is in {some(inside, _NAMES)}" if inside else text
        if state == "queued":
            return f"as soon as a worker is free ({self._trigger(trigger)})"
        if state == "blocked":
            return "not before a blocking call of an earlier pass has returned"
        if at is None:
            return change
        delay = span(max(-age(at), 0))
        if state == "scheduled":
            return f"in {delay} ({self._trigger(trigger)}), or {change}"
        return f"{change}; at the latest in {delay} (resync)"

    def _warning(self, event: Json) -> Text:
        repeats = f" ({event['count']} times)" if event["count"] > 1 else ""
        return Text(
            f"{ago(event['at']):9} {printable(event['reason'])}: {printable(event['message'])}{repeats}"
        )
