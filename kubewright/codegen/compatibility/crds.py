"""The changes from one set of CRDs to another that break stored objects or clients. No I/O.

An old CRD that was read from a cluster has `status.storedVersions`. Without that, any version may be stored.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations

from kubewright.codegen.compatibility.schemas import Change, schema_changes
from kubewright.model.base import Json

_RETIRE = (
    "Retire a version over three releases: store another and mark this one deprecated=True; "
    "set served=False; run `kubewright migrate {name}` on each cluster, and only then remove it."
)
_NEW_KIND = "Keep it, and add a second kind beside it to which users move their objects."


@dataclass(frozen=True)
class Break:
    line: str
    """Says where and what. It is also how the break is accepted, so its wording must stay."""
    safe_way: str
    can_be_accepted: bool = True


def breaks(old: list[Json], new: list[Json]) -> list[Break]:
    found: list[Break] = []
    before, after = ({crd["metadata"]["name"]: crd for crd in crds} for crds in (old, new))
    newcomers = [crd for name, crd in after.items() if name not in before]
    for name, crd in before.items():
        if name in after:
            found += _names(crd, after[name])
            found += _versions(crd, after[name])
        else:
            found.append(_departure(crd, newcomers))
    for name, crd in after.items():
        found += _unconverted(before.get(name), crd)
    return list(dict.fromkeys(found))


def versions_of(crd: Json) -> dict[str, Json]:
    return {version["name"]: version for version in crd["spec"]["versions"]}


def schema_of(version: Json) -> Json:
    schema: Json = version.get("schema", {}).get("openAPIV3Schema", {})
    return schema


def converts(crd: Json) -> bool:
    return bool((crd["spec"].get("conversion") or {}).get("strategy") == "Webhook")


def _stored(crd: Json) -> list[str] | None:
    return (crd.get("status") or {}).get("storedVersions") or None


def _title(crd: Json) -> str:
    return f"{crd['spec']['names']['kind']}.{crd['spec']['group']}"


def _departure(old: Json, newcomers: list[Json]) -> Break:
    """A CRD's name is its plural and its group, so with another of either it is a new and empty one."""
    was = _identity(old)
    for crd in newcomers:
        now = _identity(crd)
        if now["kind"] == was["kind"]:
            what = " and ".join(f"{k} changed from {was[k]} to {now[k]}" for k in was if was[k] != now[k])
            way = f"Its objects would stay behind in the old CRD. Keep {old['metadata']['name']}."
            return Break(f"{_title(old)}: {what}", way)
    way = "Its objects would have no controller. Keep it until users have deleted them, and then accept this."
    return Break(f"{_title(old)}: CRD removed", way)


def _identity(crd: Json) -> dict[str, str]:
    names = crd["spec"]["names"]
    return {"kind": names["kind"], "plural": names["plural"], "group": crd["spec"]["group"]}


def _names(old: Json, new: Json) -> Iterator[Break]:
    title, before, after = _title(old), old["spec"]["names"], new["spec"]["names"]
    if old["spec"]["scope"] != new["spec"]["scope"]:
        what = f"scope changed from {old['spec']['scope']} to {new['spec']['scope']}"
        yield Break(f"{title}: {what}", f"The API server refuses that. {_NEW_KIND}")
    if before["kind"] != after["kind"]:
        what = f"kind changed from {before['kind']} to {after['kind']}"
        yield Break(f"{title}: {what}", f"The API server refuses that. {_NEW_KIND}")
        return
    for key, usual in (("singular", before["kind"].lower()), ("listKind", f"{before['kind']}List")):
        was, now = before.get(key) or usual, after.get(key) or usual
        if was != now:
            yield Break(f"{title}: {key} changed from {was} to {now}", "Clients use it. Keep it.")
    for key, word in (("shortNames", "short name"), ("categories", "category")):
        for name in before.get(key) or ():
            if name not in (after.get(key) or ()):
                yield Break(f"{title}: {word} {name} removed", "Scripts use it. Keep it beside any new one.")


def _versions(old: Json, new: Json) -> Iterator[Break]:
    stored, successors = _stored(old), versions_of(new)
    retire = _RETIRE.format(name=old["metadata"]["name"])
    for name, version in versions_of(old).items():
        place = f"{_title(old)} {name}"
        if name not in successors:
            yield from _dropped(place, version, stored, retire)
        elif version["served"] or stored is None or name in stored:
            if version["served"] and not successors[name]["served"] and not version.get("deprecated"):
                yield Break(f"{place}: no longer served, and was not deprecated", retire)
            yield from _endpoints(place, version, successors[name])
            for change in schema_changes(schema_of(version), schema_of(successors[name])):
                yield Break(f"{place} {change.path}".rstrip() + f": {change.what}", change.safe_way)
    if _is_served(old) and not _is_served(new):
        yield Break(f"{_title(old)}: no version is served", "Nobody could reach its objects. Serve one.")


def _is_served(crd: Json) -> bool:
    return any(version["served"] for version in crd["spec"]["versions"])


def _dropped(place: str, version: Json, stored: list[str] | None, retire: str) -> Iterator[Break]:
    if stored and version["name"] in stored:
        way = f"The API server refuses that. {retire}"
        yield Break(f"{place}: removed, but is in status.storedVersions", way, can_be_accepted=False)
    elif version["storage"]:
        yield Break(f"{place}: removed, but was the storage version", retire)
    elif version["served"]:
        yield Break(f"{place}: removed, but was served", retire)


def _endpoints(place: str, old: Json, new: Json) -> Iterator[Break]:
    before, after = old.get("subresources") or {}, new.get("subresources") or {}
    for name in before:
        if name not in after:
            yield Break(f"{place}: subresource {name} removed", "Its clients would get 404. Keep it.")
    if "status" in after and "status" not in before and "status" in schema_of(old).get("properties", {}):
        way = "A status that is written with the object would be ignored. Keep status_subresource=False."
        yield Break(f"{place}: subresource status added", way)
    for key, path in before.get("scale", {}).items():
        if "scale" in after and after["scale"].get(key) != path:
            what = f"scale's {key} changed from {path} to {after['scale'].get(key, 'none')}"
            yield Break(f"{place}: {what}", "Autoscalers rely on it. Keep it.")
    for field in old.get("selectableFields") or ():
        if field not in (new.get("selectableFields") or ()):
            what = f"selectable field {field['jsonPath']} removed"
            yield Break(f"{place}: {what}", "A list that selects by it would fail. Keep it.")


def _unconverted(old: Json | None, new: Json) -> Iterator[Break]:
    """Without a conversion the server only relabels an object, and prunes what does not fit."""
    known = set(_mismatches(old, old)) if old else set()
    for source, target, change in _mismatches(new, old):
        if (source, target, change) not in known:
            where = f"{_title(new)} {source} {change.path}".rstrip()
            what = "absent" if change.what == "removed" else change.what
            way = (
                "Make the two versions alike, or add a conversion: "
                "`kubewright create webhook --conversion --version HUB --spoke OTHER ...`."
            )
            yield Break(f"{where}: differs in {target} ({what}), and there is no conversion", way)


def _mismatches(crd: Json, old: Json | None) -> Iterator[tuple[str, str, Change]]:
    """What one version cannot hold of another, and what a new version refuses of an earlier one."""
    if converts(crd):
        return
    earlier = versions_of(old) if old else {}
    stored = _stored(old) if old else None
    in_use = {
        name: schema_of(version)
        for name, version in versions_of(crd).items()
        if version["served"] or version["storage"] or name in (stored or earlier)
    }
    for source, target in permutations(in_use, 2):
        for change in schema_changes(in_use[source], in_use[target]):
            if change.loses_values or (source in earlier and target not in earlier):
                yield source, target, Change(change.path, change.what, "")
