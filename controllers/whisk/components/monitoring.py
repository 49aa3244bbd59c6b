"""Prometheus and kube-state-metrics, and optionally Alertmanager."""

from controllers.common.children import retire
from controllers.common.kinds import CONFIG_MAP
from controllers.whisk import objects, steps
from controllers.whisk.components import alerting
from controllers.whisk.images import image
from controllers.whisk.objects import Port
from controllers.whisk.site import Component, Published, Site
from kubewright import Context, Json

_SERVER, _STATE, _ALERTS = (
    f"nuvolaris-prometheus-{part}" for part in ("server", "kube-state-metrics", "alertmanager")
)
_NOBODY = 65534
_TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount/token"


def _scrapes(site: Site) -> list[Json]:
    targets = {"prometheus": "localhost:9090", "kube-state-metrics": f"{_STATE}:8080"}
    if "openwhisk" in site.spec.on:
        targets["ow-controller"] = "controller:3233"
    if "kafka" in site.spec.on:
        targets |= {"kafka": "kafka:9071", "kafka-volume": "kafka:9888"}
    kubelets = {
        "scheme": "https",
        "kubernetes_sd_configs": [{"role": "node"}],
        "authorization": {"credentials_file": _TOKEN},
        "tls_config": {"insecure_skip_verify": True},  # most kubelets sign their own certificates
    }
    return [
        *({"job_name": name, "static_configs": [{"targets": [target]}]} for name, target in targets.items()),
        {"job_name": "kubelet", **kubelets},
        {"job_name": "cadvisor", "metrics_path": "/metrics/cadvisor", **kubelets},
    ]


def _config(site: Site) -> Json:
    config: Json = {
        "global": {"scrape_interval": "1m", "evaluation_interval": "1m"},
        "rule_files": ["alerts.yml"],
        "scrape_configs": _scrapes(site),
    }
    if site.spec.unlisted.monitoring.alert_manager.enabled:
        config["alerting"] = {"alertmanagers": [{"static_configs": [{"targets": [f"{_ALERTS}:9093"]}]}]}
    files = {"prometheus.yml": config, "alerts.yml": alerting.rules()}
    return CONFIG_MAP.new(_SERVER, data={name: objects.as_yaml(content) for name, content in files.items()})


async def _start(
    site: Site, ctx: Context, name: str, server: Json, port: Port, volumes: dict[str, Json], rights: str = ""
) -> Json:
    await steps.provide_account(site, ctx, name, rights or ())
    await ctx.apply(objects.service(site, name, {"name": name}, port))
    user = objects.identity_for_block_storage(site, _NOBODY)
    template = objects.pod(
        site, objects.labels(name), server, volumes=volumes, account=name, securityContext=user
    )
    return await steps.start(site, ctx, objects.deployment(site, name, template))


async def _prometheus(site: Site, ctx: Context) -> Json:
    config, size = _config(site), site.spec.unlisted.monitoring.prometheus.volume_size
    await ctx.apply(config)
    volumes = {"config": config, "data": await steps.provide_claim(site, ctx, f"{_SERVER}-pvc", size)}
    server = objects.container(
        "prometheus",
        image("prometheus"),
        args=[
            "--config.file=/etc/whisk/prometheus.yml",
            "--storage.tsdb.path=/data",
            "--storage.tsdb.retention.time=24h",
        ],
        ports=[9090],
        mounts={"/etc/whisk": "config", "/data": "data"},
        readinessProbe=objects.probe(("/-/ready", 9090)),
    )
    return await _start(site, ctx, _SERVER, server, Port("http", 9999, 30299, 9090), volumes)


async def _state_metrics(site: Site, ctx: Context) -> Json:
    resources = "cronjobs,deployments,jobs,persistentvolumeclaims,pods,statefulsets"
    server = objects.container(
        "kube-state-metrics",
        image("kube_state_metrics"),
        args=[f"--namespaces={site.namespace}", f"--resources={resources}"],
        ports=[8080],
        readinessProbe=objects.probe(("/healthz", 8080)),
    )
    return await _start(site, ctx, _STATE, server, Port("http", 8080), {}, "view")


async def _alertmanager(site: Site, ctx: Context) -> Json:
    settings = site.spec.unlisted.monitoring.alert_manager
    config = objects.secret(_ALERTS, {"alertmanager.yml": objects.as_yaml(alerting.delivery(settings))})
    await ctx.apply(config)
    await retire(site.whisk, ctx, CONFIG_MAP, _ALERTS)
    data = await steps.provide_claim(site, ctx, f"storage-{_ALERTS}", settings.volume_size)
    server = objects.container(
        "alertmanager",
        image("alertmanager"),
        args=[
            "--config.file=/etc/whisk/alertmanager.yml",
            "--storage.path=/data",
            "--cluster.listen-address=",
        ],
        ports=[9093],
        mounts={"/etc/whisk": "config", "/data": "data"},
        readinessProbe=objects.probe(("/-/ready", 9093)),
    )
    return await _start(site, ctx, _ALERTS, server, Port("http", 9093), {"config": config, "data": data})


async def deploy(site: Site, ctx: Context) -> Published:
    workloads = [await _prometheus(site, ctx), await _state_metrics(site, ctx)]
    if site.spec.unlisted.monitoring.alert_manager.enabled:
        workloads.append(await _alertmanager(site, ctx))
    steps.await_rollout(*workloads)
    return {}


COMPONENT = Component("monitoring", deploy)
