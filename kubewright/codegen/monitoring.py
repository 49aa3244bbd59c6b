"""A ServiceMonitor, alert rules and a Grafana dashboard."""

from kubewright.codegen.deployment import placed, pod_labels
from kubewright.model.base import Json
from kubewright.project.registry import Project

# `JOB` stands for the label matcher that selects this project's manager.
_ALERTS = {
    "NoLeader": ("absent(leader_election_master_status{JOB} == 1)", "5m", "No replica runs the controllers."),
    "WatchFailing": (
        "kubewright_cache_healthy{JOB} == 0",
        "10m",
        "{{ $labels.resource }} cannot be watched; see /readyz.",
    ),
    "ReconcileErrors": (
        "sum by (controller) (rate(controller_runtime_reconcile_errors_total{JOB}[20m])) > 0",
        "30m",
        "Controller {{ $labels.controller }} keeps failing; see its objects' Events.",
    ),
    "TaskFailing": (
        "rate(kubewright_task_failures_total{JOB}[5m]) > 0",
        "15m",
        "Task {{ $labels.task }} of controller {{ $labels.controller }} keeps failing; see the log.",
    ),
    "QueueBacklog": (
        'sum by (controller) (workqueue_depth{JOB,priority="0"}) > 100',
        "15m",
        "Controller {{ $labels.controller }} is falling behind.",
    ),
    "WebhookErrors": (
        "rate(controller_runtime_webhook_panics_total{JOB}[5m]) > 0",
        "10m",
        "A webhook keeps raising.",
    ),
    "EventLoopBlocked": (
        "rate(kubewright_event_loop_blocks_total{JOB}[10m]) > 0",
        "15m",
        "Code keeps blocking the event loop; the log has its stack.",
    ),
    "CertificateNotRotated": (
        "kubewright_webhook_certificate_life_used{JOB} > 0.8",
        "1h",
        "The webhook certificate should have been replaced by now.",
    ),
}


def _p99(series: str, label: str) -> str:
    return f"histogram_quantile(0.99, sum by ({label}, le) (rate({series}_bucket{{JOB}}[5m])))"


_PANELS = {
    "Reconciles": ("sum by (controller, result) (rate(controller_runtime_reconcile_total{JOB}[5m]))", "ops"),
    "Reconcile time, p99": (_p99("controller_runtime_reconcile_time_seconds", "controller"), "s"),
    "Queue depth": ("sum by (controller) (workqueue_depth{JOB})", "short"),
    "Wait in the queue, p99": (_p99("workqueue_queue_duration_seconds", "controller"), "s"),
    "Active workers": ("sum by (controller) (controller_runtime_active_workers{JOB})", "short"),
    "Webhook latency, p99": (_p99("controller_runtime_webhook_latency_seconds", "webhook"), "s"),
    "API requests": ("sum by (method, code) (rate(rest_client_requests_total{JOB}[5m]))", "reqps"),
    "Cached objects": ("max by (resource, view) (kubewright_cache_objects{JOB})", "short"),
    "CPU": ("sum by (pod) (rate(process_cpu_seconds_total{JOB}[5m]))", "short"),
    "Memory": ("sum by (pod) (process_resident_memory_bytes{JOB})", "bytes"),
}


def _scoped(project: Project, query: str) -> str:
    return query.replace("JOB", f'job="{project.object_name("metrics-service")}"')


def prometheus_objects(project: Project) -> list[Json]:
    endpoint = {
        "port": "https",
        "scheme": "https",
        "bearerTokenFile": "/var/run/secrets/kubernetes.io/serviceaccount/token",
        "tlsConfig": {"insecureSkipVerify": True},  # self-signed, unless --metrics-cert-path is given
        "relabelings": [
            {
                "action": "keep",
                "sourceLabels": ["__meta_kubernetes_service_name"],
                "regex": project.object_name("metrics-service"),
            }
        ],
    }
    rules = [
        {"alert": f"Operator{name}", "expr": _scoped(project, query), "for": wait}
        | {"labels": {"severity": "warning"}, "annotations": {"summary": summary}}
        for name, (query, wait, summary) in _ALERTS.items()
    ]
    api, selector = "monitoring.coreos.com/v1", {"matchLabels": pod_labels(project)}
    return [
        placed(
            project, api, "ServiceMonitor", "monitor", spec={"selector": selector, "endpoints": [endpoint]}
        ),
        placed(
            project,
            api,
            "PrometheusRule",
            "alerts",
            spec={"groups": [{"name": project.name, "rules": rules}]},
        ),
    ]


def dashboard(project: Project) -> Json:
    panels = [
        {
            "id": index + 1,
            "type": "timeseries",
            "title": title,
            "datasource": {"type": "prometheus", "uid": "${datasource}"},
            "gridPos": {"x": index % 2 * 12, "y": index // 2 * 8, "w": 12, "h": 8},
            "fieldConfig": {"defaults": {"unit": unit}},
            "targets": [{"refId": "A", "expr": _scoped(project, query)}],
        }
        for index, (title, (query, unit)) in enumerate(_PANELS.items())
    ]
    return {
        "title": f"{project.name} manager",
        "uid": project.name,
        "schemaVersion": 39,
        "templating": {"list": [{"name": "datasource", "type": "datasource", "query": "prometheus"}]},
        "panels": panels,
    }
