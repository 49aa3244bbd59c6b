"""The settings of the manager that is deployed. With others, a plan would show changes that never come."""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from kubewright.client.client import Client
from kubewright.client.errors import ApiError
from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.objects import describe, key_of
from kubewright.model.selector import Selector
from kubewright.project.setting_fields import Setting

_DEPLOYMENT = Kind("apps/v1", "Deployment")
_CONFIG_MAP, _SECRET = Kind("v1", "ConfigMap"), Kind("v1", "Secret")
DEV_EXTENSION = "kubewright.io/dev"
"""The extension of its kubeconfig in which `kubewright dev` says how it runs the manager."""
_SCOPE = {
    "--controllers": "",
    "--enable-kinds": "",
    "--label-selector": "",
    "--namespaces": "WATCH_NAMESPACE",
    "--enable-webhooks": "ENABLE_WEBHOOKS",
}
"""The manager's own flags that change a plan, and their variables."""


@dataclass
class Deployed:
    """What the installation has set, bar what is set here too."""

    variables: dict[str, str] = field(default_factory=dict)
    flags: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


async def read_deployed(
    client: Client, namespace: str, labels: Mapping[str, str], settings: list[Setting]
) -> Deployed:
    """Only a manager in `namespace` counts: a setting may say where credentials are sent."""
    known = _SCOPE | {each.flag: each.variable for each in settings}
    known = {flag: variable for flag, variable in known.items() if variable not in os.environ}
    for each in client.config.cluster.get("extensions") or ():
        if each.get("name") == DEV_EXTENSION:
            return Deployed(each["extension"]["variables"], _among(each["extension"]["flags"], known))
    try:
        deployments = await client.list_all(_DEPLOYMENT, namespace, str(Selector.of(labels)))
    except ApiError as error:
        if error.code != 403:
            raise
        note = f"You may not list Deployments in {namespace}, so the manager's settings are not known."
        return Deployed(notes=[note] if settings else [])
    if len(deployments) > 1:
        return Deployed(notes=[f"{namespace} has several managers, so none's flags and settings are used."])
    if not deployments:
        return Deployed(notes=await _managers_elsewhere(client, labels))
    deployed = _set_in(deployments[0], known)
    unset = [each for each in settings if each.flag in known and each.variable not in deployed.variables]
    deployed.notes += await _differences_in_sources(client, deployments[0], unset)
    return deployed


async def _managers_elsewhere(client: Client, labels: Mapping[str, str]) -> list[str]:
    try:
        deployments = await client.list_all(_DEPLOYMENT, "", str(Selector.of(labels)))
    except ApiError:
        return []
    return [
        f"{describe(_DEPLOYMENT, key_of(each))} looks like this project's manager. "
        f"To plan with its flags and settings, pass --manager-namespace={key_of(each)[0]}."
        for each in deployments
    ]


async def _differences_in_sources(client: Client, deployment: Json, settings: list[Setting]) -> list[str]:
    """Nothing shows whether a value in `envFrom` is a site's choice, or an earlier version's default."""
    notes = []
    for source in _manager_in(deployment).get("envFrom", ()):
        kind, field = (_CONFIG_MAP, "configMapRef") if "configMapRef" in source else (_SECRET, "secretRef")
        key = key_of(deployment)[0], source[field]["name"]
        try:
            data = (await client.get(kind, key) or {}).get("data", {})
        except ApiError:
            notes.append(f"The manager takes settings from {describe(kind, key)}, which you may not read.")
            continue
        names = [
            each.variable for each in settings if data.get(each.variable) not in (None, "", each.default_text)
        ]
        if names:
            notes.append(
                f"This plan has the checkout's defaults, and {describe(kind, key)} has other values. "
                f"If those are to stay, set them here too: {', '.join(names)}."
            )
    return notes


def _manager_in(deployment: Json) -> Json:
    containers: list[Json] = deployment["spec"]["template"]["spec"]["containers"]
    return next((each for each in containers if each["name"] == "manager"), containers[0])


def _set_in(deployment: Json, known: Mapping[str, str]) -> Deployed:
    """`known` has the flags to look for, and their variables."""
    container = _manager_in(deployment)
    deployed, unread = Deployed(flags=_among(container.get("args", ()), known)), []
    for entry in container.get("env", ()):
        if entry["name"] in known.values():
            source = entry.get("valueFrom")
            if source is None:
                deployed.variables[entry["name"]] = entry.get("value", "").replace("$$", "$")  # as a kubelet
            elif source.get("fieldRef", {}).get("fieldPath") == "metadata.namespace":
                deployed.variables[entry["name"]] = key_of(deployment)[0]
            else:
                unread.append(entry["name"])

    name = describe(_DEPLOYMENT, key_of(deployment))
    flags = [word.partition("=")[0] for word in deployed.flags if word.startswith("-")]
    taken = [each for each in (*deployed.variables, *flags) if each != "POD_NAMESPACE"]
    if taken:
        deployed.notes.append(f"These are as {name} has them: {', '.join(taken)}.")
    if unread:
        deployed.notes.append(f"{name} gets these from elsewhere; set them here too: {', '.join(unread)}.")
    return deployed


def _among(arguments: Iterable[str], flags: Collection[str]) -> list[str]:
    """Those flags, each with its value."""
    kept, is_wanted = [], False
    for word in arguments:
        if word.startswith("-"):
            is_wanted = word.partition("=")[0] in flags
        if is_wanted:
            kept.append(word)
    return kept
