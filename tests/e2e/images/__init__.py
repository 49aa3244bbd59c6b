"""The images that the real-pod tests run. Every `Image` in a module here is built before they start."""

import importlib
import pkgutil

from tests.e2e.images.build import Image


def all_images():
    modules = [importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)]
    return {
        value.name: value for module in modules for value in vars(module).values() if isinstance(value, Image)
    }.values()
