"""What InstanceHa's agent may expect of its image."""

from tests.e2e.images.build import PYTHON, Image

OPENSTACK_CLIENT = Image(
    "openstack-client",
    debian=("ipmitool",),
    conda=(PYTHON,),
    pip=("keystoneauth1", "python-novaclient", "requests", "PyYAML", "prometheus-client"),
    files={"/usr/bin/python3": '#!/bin/sh\nexec python3 "$@"\n'},
)
