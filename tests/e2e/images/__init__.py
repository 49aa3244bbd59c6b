"""The images that the real-pod tests run. They are built first, since the node has no network."""

import importlib

from tests.e2e.images.build import Image
from tests.e2e.images.buildah import BuiltImage

_ALWAYS_NEEDED = "tests.e2e.images.base"


def images_for(test_files):
    """The base images, and those that these files import by name."""
    modules = [_ALWAYS_NEEDED, *(f"tests.e2e.{path.stem}" for path in test_files)]
    values = [value for name in modules for value in vars(importlib.import_module(name)).values()]
    return {value.name: value for value in values if isinstance(value, Image | BuiltImage)}.values()
