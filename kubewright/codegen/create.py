"""What `create api` and `create webhook` do to PROJECT."""

from collections.abc import Sequence
from dataclasses import replace

from kubewright.codegen.entries import Entries, Identity, quoted, section
from kubewright.model.base import Json
from kubewright.model.errors import InputError


def create_api(
    entries: Entries, identity: Identity, *, api: Json | None, controller: bool, name: str, external: bool
) -> None:
    """`api` is None for a controller alone. `name` is that of a further controller."""
    if not (api or controller):
        raise InputError("with --resource=false and --controller=false there is nothing to make")
    item = entries.find(identity)
    if item is None:
        item = entries.add(identity, api=api) if api else entries.add_foreign(identity, external=external)
    elif api and "api" in item:
        raise InputError(
            f"PROJECT already has {identity.kind} {identity.version}; "
            "for a controller alone, pass --resource=false"
        )
    elif api:
        item["api"] = api
    if api:
        _add_as_spoke(entries, identity)
    if controller and name:
        former = [{"name": identity.kind.lower()}] * bool(item.pop("controller", False))
        listed = section(item, "controllers", former)
        if all(each["name"] != name for each in listed):
            listed.append({"name": quoted(name)})
    elif controller and not item.get("controllers"):
        item["controller"] = True


def _add_as_spoke(entries: Entries, identity: Identity) -> None:
    """If the kind has a hub, each other version must convert to it."""
    item = entries.find(identity)
    (entry,) = [each for index, each in entries.file.entries.items() if entries.at(index) is item]
    for index, hub in entries.file.entries.items():
        is_hub = hub is not entry and hub.webhooks.conversion and hub in entries.file.versions_of(entry)
        if is_hub and entry.version not in hub.webhooks.spoke:
            section(entries.at(index)["webhooks"], "spoke", []).append(quoted(entry.version))


def create_webhook(
    entries: Entries, identity: Identity, flags: Json, spokes: Sequence[str], *, external: bool
) -> None:
    """`flags` are keys of the entry's `webhooks`. A spoke that PROJECT lacks is added as a new version."""
    if not any(flags.get(key) for key in ("defaulting", "validation", "conversion")):
        raise InputError("pass at least one of --defaulting, --programmatic-validation and --conversion")
    if bool(spokes) != flags["conversion"]:
        raise InputError(
            "--conversion and --spoke go together: the hub is --version, and --spoke names the others"
        )
    item = entries.find(identity) or entries.add_foreign(identity, external=external)
    if spokes and "api" not in item:
        raise InputError(
            f"--conversion: the project does not define {identity.kind}, so it cannot convert it"
        )
    webhooks = section(item, "webhooks", {"webhookVersion": "v1"})
    webhooks.update({key: quoted(value) for key, value in flags.items() if value})
    for version in spokes:
        if version not in section(webhooks, "spoke", []):
            webhooks["spoke"].append(quoted(version))
        spoke = replace(identity, version=version, plural=item.get("plural", ""))
        if not entries.find(spoke):
            entries.add(
                replace(spoke, group=item.get("group", ""), domain=item.get("domain")),
                api=dict(item["api"] or {}) or {"crdVersion": "v1"},
            )
