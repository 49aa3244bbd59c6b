"""Says why a write is held back. It names the object, the field and the rival, but no value."""

from kubewright.cache.origin import is_our_entry
from kubewright.controller.children.fields import Difference, covers, differences, rival_entries, show
from kubewright.controller.marks import MARK_ANNOTATIONS
from kubewright.model.base import Json
from kubewright.model.kinds import Kind

_ADVICE = "a builder must not use the clock or a random value"


def changes_of(wanted: Json, live: Json | None) -> list[Difference]:
    """What a write would change, our own marks last."""
    return sorted(differences(wanted, live) if live else (), key=is_a_mark)


def is_a_mark(difference: Difference) -> bool:
    return show(difference.path).endswith(MARK_ANNOTATIONS)


def about_churn(name: str, wanted: Json, live: Json | None) -> str:
    fields = [show(each.path) for each in changes_of(wanted, live) if each.wanted] or ["its content"]
    what = f"{name}: {fields[0]} differs in each pass, with no new input"
    return f"{what}, so it is written less and less often; {_ADVICE}"


def about_names(kind: Kind) -> str:
    what = f"each pass replaces a {kind.name} with one of another metadata.name, with no new input"
    return f"{what}, so they are made less and less often; {_ADVICE}"


def about_a_fight(name: str, wanted: Json, live: Json | None) -> str:
    """`live` must come from the server, with its `managedFields`."""
    if live is None:
        return f"{name} is deleted as often as it is made, so it is made less and less often"
    entries = live["metadata"].get("managedFields", ())
    ours = [entry.get("fieldsV1", {}) for entry in entries if is_our_entry(entry)]
    changed = [each.path for each in changes_of(wanted, live)]
    paths = [path for path in changed if not any(covers(fields, path) for fields in ours)] or changed
    rivals = rival_entries(live)
    for path in paths:
        for entry in rivals:
            if covers(entry.get("fieldsV1", {}), path):
                return _fight(name, show(path), f'the field manager "{entry["manager"]}"')
    # Nobody owns a field that was removed.
    rival = f'another writer (the last was "{rivals[0]["manager"]}")' if rivals else "another writer"
    return _fight(name, show(paths[0]) if paths else "a field", rival)


def _fight(name: str, field: str, rival: str) -> str:
    return f"{name}: {rival} keeps changing {field}, so it is repaired less and less often"
