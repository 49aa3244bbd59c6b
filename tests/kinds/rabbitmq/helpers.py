from kubewright import Kind, secret_data
from kubewright.testing import condition

CONTROLLERS = ("rabbitmq", "rabbitmqvhost", "rabbitmquser", "rabbitmqpolicy", "transporturl")
CERTIFICATE = {"tls.crt": "certificate", "tls.key": "private key", "ca.crt": "authority"}
EVERYTHING = {"configure": ".*", "write": ".*", "read": ".*"}


def _new(kind, name, spec):
    return Kind("rabbitmq.openstack.org/v1beta1", kind).new(name, spec=spec)


def rabbitmq(name="rabbitmq", **spec):
    return _new("RabbitMq", name, spec)


def _dependant(kind):
    return lambda name_, /, **spec: _new(kind, name_, {"rabbitmqClusterName": "rabbitmq"} | spec)


vhost, user, transport = map(_dependant, ("RabbitMQVhost", "RabbitMQUser", "TransportURL"))


def policy(name_, /, **spec):
    return _dependant("RabbitMQPolicy")(name_, **{"pattern": ".*", "definition": {"max-length": 5}} | spec)


def values(kube, secret):
    return {key: value.decode() for key, value in secret_data(kube.get("Secret", secret)).items()}


def finalizers(kube, kind, name):
    return kube.get(kind, name)["metadata"].get("finalizers", [])


def set_finalizers(kube, kind, name, *, add=(), remove=()):
    wanted = [each for each in (*finalizers(kube, kind, name), *add) if each not in remove]
    kube.patch(kind, name, {"metadata": {"finalizers": wanted}})


def wait_unready(kube, kind, name, reason, text, type="Ready"):
    def says_so(obj):
        found = condition(obj, type)
        return (found["status"], found["reason"]) == ("False", reason) and text in found["message"]

    return kube.wait(kind, name, says_so)
