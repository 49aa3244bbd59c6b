"""One object, in whichever version of its kind a reader asks for."""

import orjson

from kubewright.admission.conversion import Converter
from kubewright.model.base import Json
from kubewright.model.kinds import Kind
from kubewright.model.objects import kind_of
from kubewright.project.registry import Project


class Versions:
    """Converts as the project's conversion webhook would. Without one, versions differ only in name."""

    def __init__(self, project: Project) -> None:
        self._converter = Converter(cls() for cls in project.conversions)
        self._converted = {resource_of(kind_of(cls.spoke)) for cls in project.conversions}

    def copy_as(self, kind: Kind, obj: Json) -> Json:
        copy: Json = orjson.loads(orjson.dumps(obj))
        if resource_of(kind) in self._converted:
            return self._converter.convert(copy, kind.api_version)
        return copy | {"apiVersion": kind.api_version}


def resource_of(kind: Kind) -> tuple[str, str]:
    """What all versions of a kind have in common."""
    return kind.group, kind.name
