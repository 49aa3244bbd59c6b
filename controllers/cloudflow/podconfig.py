"""What `pods-config.conf` adds to a streamlet's pods, in Kubernetes' form."""

from dataclasses import dataclass

from controllers.cloudflow.settings import Settings
from kubewright import Json, Quantity


@dataclass(frozen=True)
class PodConfig:
    labels: dict[str, str]
    annotations: dict[str, str]
    volumes: list[Json]
    mounts: list[Json]
    env: dict[str, str]
    ports: list[Json]
    requests: dict[str, str]
    limits: dict[str, str]


def read(secret: Json) -> PodConfig:
    pod = Settings.of(secret, "pods-config.conf")["kubernetes.pods.pod"]
    container = pod["containers.container"]
    return PodConfig(
        labels=pod["labels"].texts(),
        annotations=pod["annotations"].texts(),
        volumes=[{"name": name} | _volume(each) for name, each in pod["volumes"].sections().items()],
        mounts=[
            {"name": name} | _mount(each) for name, each in container["volume-mounts"].sections().items()
        ],
        env={each.required("name"): each.text("value") or "" for each in container.objects("env")},
        ports=[_port(each) for each in container.objects("ports")],
        requests=_amounts(container["resources.requests"]),
        limits=_amounts(container["resources.limits"]),
    )


def _volume(volume: Settings) -> Json:
    sources = [name for name in ("secret", "pvc", "config-map") if volume[name].values]
    if len(sources) != 1:
        volume.fail("", "needs exactly one of secret, pvc and config-map")
    source = volume[sources[0]]
    name = source.required("name")
    if sources == ["secret"]:
        return {"secret": {"secretName": name}}
    if sources == ["pvc"]:
        return {
            "persistentVolumeClaim": {"claimName": name, "readOnly": source.flag("read-only", True) or None}
        }
    paths = source["items"].texts().items()
    items = [{"key": key.removesuffix(".path"), "path": path} for key, path in paths if key.endswith(".path")]
    return {"configMap": {"name": name, "optional": source.flag("optional", False), "items": items or None}}


def _mount(mount: Settings) -> Json:
    return {
        "mountPath": mount.required("mount-path"),
        "readOnly": mount.flag("read-only", True) or None,
        "subPath": mount.text("subPath") or None,
    }


def _port(port: Settings) -> Json:
    return {
        "containerPort": port.number("container-port", 65535) or port.fail("container-port", "must be set"),
        "protocol": port.text("protocol") or "TCP",
        "name": port.text("name") or None,
        "hostIP": port.text("host-ip") or None,
        "hostPort": port.number("host-port", 65535),
    }


def _amounts(section: Settings) -> dict[str, str]:
    amounts = {name: text for name in ("cpu", "memory") if (text := section.text(name))}
    for name, text in amounts.items():
        try:
            Quantity(text)
        except ValueError:
            section.fail(name, "must be a quantity, such as 500m or 1Gi")
    return amounts
