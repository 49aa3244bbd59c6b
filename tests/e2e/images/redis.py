"""Debian's Redis server."""

from tests.e2e.images.build import Image

REDIS = Image("redis", debian=("redis-server",))
