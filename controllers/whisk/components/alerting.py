"""What Prometheus alerts on, and where Alertmanager sends it."""

from apis.whisk.v1.unlisted import AlertManager
from kubewright import Json

_HEAP = 'jvm_memory_bytes_{}{{job="kafka",area="heap"}}'
_ALERTS = {
    "ControllerDown": ('up{job="ow-controller"} == 0', "1m", "The OpenWhisk controller does not answer"),
    "KafkaDown": ('up{job="kafka"} == 0', "1m", "Kafka does not answer"),
    "KafkaHeapFull": (
        f"{_HEAP.format('used')} / {_HEAP.format('max')} > 0.9",
        "5m",
        "Kafka's heap is over 90%",
    ),
    "KafkaVolumeFull": ("volume_bytes_used / volume_bytes_total > 0.9", "5m", "Kafka's volume is over 90%"),
    "NodeBusy": (
        'sum by (instance) (rate(container_cpu_usage_seconds_total{id="/"}[5m]))'
        " / sum by (instance) (machine_cpu_cores) > 0.9",
        "10m",
        "A node uses over 90% of its CPUs",
    ),
    "NodeMemoryFull": (
        'sum by (instance) (container_memory_working_set_bytes{id="/"})'
        " / sum by (instance) (machine_memory_bytes) > 0.9",
        "10m",
        "A node uses over 90% of its memory",
    ),
    "ContainerMemoryFull": (
        'container_memory_working_set_bytes{container!=""} / (container_spec_memory_limit_bytes > 0) > 0.9',
        "10m",
        "A container uses over 90% of its memory limit",
    ),
}


def rules() -> Json:
    alerts = [
        {"alert": name, "expr": expression, "for": duration, "annotations": {"summary": summary}}
        for name, (expression, duration, summary) in _ALERTS.items()
    ]
    return {"groups": [{"name": "openserverless", "rules": alerts}]}


def delivery(settings: AlertManager) -> Json:
    """Alerts go to the receiver marked `default`, else to the first that is enabled, else nowhere."""
    slack, gmail = settings.slack, settings.gmail
    to_slack = {"api_url": slack.url, "channel": slack.channel, "send_resolved": True}
    by_mail = {
        "smarthost": "smtp.gmail.com:587",
        "from": gmail.from_,
        "to": gmail.to,
        "auth_username": gmail.username,
        "auth_password": gmail.password,
        "send_resolved": True,
    }
    choices = [
        (slack, {"name": "slack", "slack_configs": [to_slack]}),
        (gmail, {"name": "gmail", "email_configs": [by_mail]}),
    ]
    ranked = sorted(choices, key=lambda choice: not choice[0].default)
    receivers = [receiver for block, receiver in ranked if block.enabled] or [{"name": "nobody"}]
    timing = {"group_wait": "10s", "group_interval": "5m", "repeat_interval": "10m"}
    return {
        "route": {"receiver": receivers[0]["name"], "group_by": ["alertname"], **timing},
        "receivers": receivers,
    }
