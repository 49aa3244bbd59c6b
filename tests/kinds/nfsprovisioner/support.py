"""Objects that the tests of NFSProvisioner share."""

from kubewright import Kind
from kubewright.testing import condition
from tests.support import pod_spec

KIND, SERVER, RUNNER = "NFSProvisioner", "nfs-provisioner", "nfs-provisioner-runner"
CLAIM, CLASS = Kind("v1", "PersistentVolumeClaim"), Kind("storage.k8s.io/v1", "StorageClass")


def nfs(name="main", **spec):
    return Kind("cache.jhouse.com/v1alpha1", KIND).new(name, spec=spec)


def claim(name, size="1Gi"):
    return CLAIM.new(
        name, spec={"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    )


def row(obj):
    return [
        (condition(obj, type)["status"], condition(obj, type)["reason"])
        for type in ("Ready", "Progressing", "Degraded")
    ]


def requested(world):
    """The size of the server's claim. `world` is a client, or the result of a pass."""
    return world.get(CLAIM, "nfs-server")["spec"]["resources"]["requests"]["storage"]


def server(world):
    return pod_spec(world.get("Deployment", SERVER))


def subjects(world):
    binding = world.get("ClusterRoleBinding", RUNNER)
    return {each.get("namespace", each["name"]) for each in binding["subjects"]}
