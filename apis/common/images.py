"""Default images of the OpenStack kinds."""

import os


def default_image(variable: str, name: str) -> str:
    """The image in that environment variable of the manager, or else the public one of that name."""
    return os.environ.get(variable) or f"quay.io/podified-antelope-centos9/{name}:current-podified"
