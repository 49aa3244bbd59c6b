"""KIND on a command line, as kubectl takes it."""

from difflib import get_close_matches

from kubewright.client.discovery import Served, preferred
from kubewright.model.errors import InputError
from kubewright.model.kinds import BUILT_IN_GROUPS, Kind


def match_kind(served: list[Served], text: str) -> Kind:
    """By its name in any case, its plural or a short name, with or without `.GROUP` or `.VERSION.GROUP`."""
    name, _, where = text.strip().lower().partition(".")
    best = preferred(served)
    # As in kubectl, `VERSION.GROUP` outranks a whole group, and that outranks the start of one.
    places = [best]
    if where:
        places = [
            [each for each in served if where.rstrip(".") == _version_and_group(each.kind)],
            [each for each in best if each.kind.group == where],
            [each for each in best if each.kind.group.startswith(where)],
        ]
    for place in places:
        matches = [each.kind for each in place if name in _full_names(each)]
        matches = matches or [each.kind for each in place if name in each.short_names]
        if matches:
            return _only(matches, text)
    raise InputError(f"the cluster has no kind {text!r}{_suggestion(best, name)}")


def _version_and_group(kind: Kind) -> str:
    return f"{kind.version}.{kind.group}".rstrip(".")


def _full_names(served: Served) -> tuple[str, ...]:
    return served.kind.name.lower(), served.kind.plural, served.singular


def _only(matches: list[Kind], text: str) -> Kind:
    """A built-in kind goes before a namesake, as `pods` does before `pods.metrics.k8s.io`."""
    built_in = [kind for kind in matches if BUILT_IN_GROUPS.get(kind.name) == kind.group]
    if len(built_in or matches) > 1:
        choices = " or ".join(kind.resource for kind in matches)
        raise InputError(f"the cluster has several kinds called {text!r}: say {choices}")
    return (built_in or matches)[0]


def _suggestion(served: list[Served], name: str) -> str:
    near = get_close_matches(name, {known for each in served for known in _full_names(each)}, cutoff=0.75)
    resources = [each.kind.resource for known in near for each in served if known in _full_names(each)]
    if not resources:
        return "; `kubectl api-resources` lists those that it has"
    return f"; did you mean {' or '.join(dict.fromkeys(resources))}?"
