"""The objects of a Memcached, as pure functions of it."""

import shlex

from apis.memcached.v1beta1.memcached import Memcached, memcached_image
from controllers.common.kinds import CONFIG_MAP, SERVICE, STATEFUL_SET
from controllers.common.pods import CONTAINER_SECURITY, field_env, owner_labels, pod_settings, tcp_probe
from controllers.common.tls import TLSFiles
from kubewright import Json, to_json

PLAIN_PORT, TLS_PORT = 11211, 11212
_USER = 42457
_UID_LABEL = "memcached/uid"
_VERIFY_MODES = {"Request": 1, "Require": 2}

# Listens on each address that the pod has: ::1 exists only where the kernel has IPv6.
_START = """\
. /etc/sysconfig/memcached
addresses=127.0.0.1
if [ -r /proc/net/if_inet6 ]; then
  while read -r address _; do
    if [ "$address" = 00000000000000000000000000000001 ]; then addresses="$addresses,::1"; fi
  done </proc/net/if_inet6
fi
set -f
IFS=,
for address in $addresses $POD_IPS; do
  case $address in *:*) address="[$address]" ;; esac
  for listener in $LISTENERS; do set -- "$@" -l "${listener%@*}$address:${listener#*@}"; done
done
unset IFS
exec memcached -m "$CACHESIZE" -c "$MAXCONN" $OPTIONS "$@"
"""


def match_labels(memcached: Memcached) -> dict[str, str]:
    return {"app": memcached.name, "service": memcached.name, "cr": memcached.name, "owner": "infra-operator"}


def _labels(memcached: Memcached) -> dict[str, str]:
    return match_labels(memcached) | owner_labels(memcached, "memcached")


def account_name(memcached: Memcached) -> str:
    return f"memcached-{memcached.name}"


def config_map(memcached: Memcached, tls: TLSFiles) -> Json:
    spec, options, listeners = memcached.spec, "", f"@{PLAIN_PORT}"
    if tls.certificate:
        mode = _VERIFY_MODES.get(spec.tls.mtls.ssl_verify_mode or "")
        extended = {
            "chain_cert": tls.certificate,
            "key": tls.key,
            "ca_cert": tls.authority,
            "verify_mode": mode,
        }
        options = "-Z -o " + ",".join(f"ssl_{name}={value}" for name, value in extended.items() if value)
        listeners = f"@{TLS_PORT},notls:@{PLAIN_PORT}"
    settings = {
        "CACHESIZE": spec.cache_size,
        "MAXCONN": spec.max_conn,
        "LISTENERS": listeners,
        "OPTIONS": options,
    }
    text = "".join(f"{name}={shlex.quote(str(value))}\n" for name, value in settings.items())
    return CONFIG_MAP.new(
        f"{memcached.name}-config-data", labels=_labels(memcached), data={"memcached": text}
    )


def service(memcached: Memcached) -> Json:
    ports = {"memcached-tls": TLS_PORT, "memcached": PLAIN_PORT}
    if memcached.spec.tls.mtls.ssl_verify_mode == "Require":
        del ports["memcached"]
    spec = {
        "clusterIP": "None",
        "selector": {"app": memcached.name, "service": memcached.name},
        "ports": [{"name": name, "port": port, "protocol": "TCP"} for name, port in ports.items()],
    }
    return SERVICE.new(memcached.name, labels=_labels(memcached), spec=spec)


def _pod_labels(memcached: Memcached, running: Json | None) -> dict[str, str]:
    """The pods keep the uid of the Memcached that made them, so that a successor empties no cache."""
    labels = _labels(memcached)
    if running:
        present = running["spec"]["template"]["metadata"]["labels"]
        labels[_UID_LABEL] = present.get(_UID_LABEL, labels[_UID_LABEL])
    return labels


def stateful_set(
    memcached: Memcached, tls: TLSFiles, placement: Json, config_hash: str, running: Json | None
) -> Json:
    spec = memcached.spec
    config = {
        "name": "config-data",
        "subPath": "memcached",
        "mountPath": "/etc/sysconfig/memcached",
        "readOnly": True,
    }
    container = {
        "name": "memcached",
        "image": spec.container_image or memcached_image(),
        "command": ["sh", "-ec", _START],
        "env": [field_env("POD_IPS", "status.podIPs"), {"name": "CONFIG_HASH", "value": config_hash}],
        "ports": [
            {"name": "memcached", "containerPort": PLAIN_PORT, "protocol": "TCP"},
            {"name": "memcached-tls", "containerPort": TLS_PORT, "protocol": "TCP"},
        ],
        "resources": to_json(spec.resources),
        "livenessProbe": tcp_probe(PLAIN_PORT, period=3, delay=3),
        "readinessProbe": tcp_probe(PLAIN_PORT, period=5),
        "securityContext": CONTAINER_SECURITY,
        "volumeMounts": [config, *tls.mounts],
    }
    pod = {
        **pod_settings(account_name(memcached), _USER, spec.node_selector, placement),
        "containers": [container],
        "volumes": [
            {"name": "config-data", "configMap": {"name": f"{memcached.name}-config-data"}},
            *tls.volumes,
        ],
    }
    return STATEFUL_SET.new(
        memcached.name,
        labels=_labels(memcached),
        spec={
            "serviceName": memcached.name,
            "replicas": spec.replicas,
            "selector": {"matchLabels": match_labels(memcached)},
            "template": {"metadata": {"labels": _pod_labels(memcached, running)}, "spec": pod},
        },
    )
