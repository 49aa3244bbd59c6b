from tests.support import pod_spec

ZONES = {"maxSkew": 1, "topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": "ScheduleAnyway"}
CONSTRAINTS = [ZONES, ZONES | {"topologyKey": "rack", "labelSelector": {}}]
LINUX = {"matchExpressions": [{"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]}]}
AFFINITY = {
    "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [LINUX]}}
}


def topology(name, **spec):
    return {
        "apiVersion": "topology.openstack.org/v1beta1",
        "kind": "Topology",
        "metadata": {"name": name},
        "spec": spec,
    }


def memcached(name, topology):
    return {
        "apiVersion": "memcached.openstack.org/v1beta1",
        "kind": "Memcached",
        "metadata": {"name": name},
        "spec": {"topologyRef": {"name": topology}},
    }


def finalizers(source, name, kind="Topology"):
    """`source` is `kube`, or the result of a pass."""
    return source.get(kind, name)["metadata"].get("finalizers", [])


def placement(source):
    pod = pod_spec(source.get("StatefulSet", "mc"))
    return {field: pod[field] for field in ("affinity", "topologySpreadConstraints") if field in pod}
