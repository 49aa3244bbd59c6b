"""Settings that several kinds share, and the default images of the OpenStack kinds."""

from pydantic import Field

from kubewright import Settings

_OPENSTACK = "quay.io/podified-antelope-centos9/openstack-{}:current-podified"


class CommonSettings(Settings):
    cluster_domain: str = Field(default="cluster.local", min_length=1)
    """The DNS domain of the cluster's Services."""
    dnsmasq_image: str = Field(
        default=_OPENSTACK.format("neutron-server"),
        alias="RELATED_IMAGE_INFRA_DNSMASQ_IMAGE_URL_DEFAULT",
        min_length=1,
    )
    """The image of a DNSMasq that names none."""
    instanceha_image: str = Field(
        default=_OPENSTACK.format("openstackclient"),
        alias="RELATED_IMAGE_INSTANCE_HA_IMAGE_URL_DEFAULT",
        min_length=1,
    )
    """The image of an InstanceHa that names none."""
    memcached_image: str = Field(
        default=_OPENSTACK.format("memcached"),
        alias="RELATED_IMAGE_INFRA_MEMCACHED_IMAGE_URL_DEFAULT",
        min_length=1,
    )
    """The image of a Memcached that names none."""
    rabbitmq_image: str = Field(
        default=_OPENSTACK.format("rabbitmq"), alias="RELATED_IMAGE_RABBITMQ_IMAGE_URL_DEFAULT", min_length=1
    )
    """The image of a RabbitMq that names none."""
    redis_image: str = Field(
        default=_OPENSTACK.format("redis"), alias="RELATED_IMAGE_INFRA_REDIS_IMAGE_URL_DEFAULT", min_length=1
    )
    """The image of a Redis that names none."""
