"""CRDs as `dev` reads, adapts and compares them."""

import copy
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kubewright.codegen.compatibility.crds import converts
from kubewright.model.base import Json
from kubewright.model.errors import InputError
from kubewright.text.yamlio import read_objects

_SUFFIXES = (".yaml", ".yml", ".json")


def read_crds(paths: list[Path]) -> list[Json]:
    """The CRDs among the objects in these files and folders. Of two with one name, the later counts."""
    crds: dict[str, Json] = {}
    for path in paths:
        found = [
            check_crd(obj, str(file))
            for file in _files(path)
            for obj in read_objects(file)
            if obj["kind"] == "CustomResourceDefinition"
        ]
        if not found:
            where = "the files directly in this folder hold" if path.is_dir() else "holds"
            raise InputError(f"--crds: {path}: {where} no CustomResourceDefinition")
        crds |= {crd["metadata"]["name"]: crd for crd in found}
    return list(crds.values())


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = [file for file in sorted(path.iterdir()) if file.suffix in _SUFFIXES]
    return [file for file in files if not file.name.startswith((".", "kustomiz"))]


def check_crd(crd: Json, file: str) -> Json:
    """Without what `kubectl get` adds."""
    metadata, spec = crd.get("metadata"), crd.get("spec")
    if not (isinstance(metadata, dict) and isinstance(metadata.get("name"), str)):
        raise InputError(f"{file}: a CRD needs metadata.name")
    if crd["apiVersion"] != "apiextensions.k8s.io/v1":
        raise InputError(f"{file}: {metadata['name']}: apiVersion must be apiextensions.k8s.io/v1")
    versions = spec.get("versions") if isinstance(spec, dict) else None
    if not (isinstance(versions, list) and all(isinstance(each, dict) for each in versions)):
        raise InputError(f"{file}: {metadata['name']}: spec.versions must list its versions")
    kept = {key: metadata[key] for key in ("name", "labels", "annotations") if metadata.get(key)}
    return {"apiVersion": crd["apiVersion"], "kind": crd["kind"], "metadata": kept, "spec": spec}


def storage_version(crd: Json) -> Json:
    return next((version for version in crd["spec"]["versions"] if version.get("storage")), {})


def without_conversion(crd: Json) -> Json:
    """For a cluster that cannot call the conversion webhook: only the storage version is served.

    Were the others served, an object written in one of them would be stored unconverted, and lose fields.
    """
    if not converts(crd):
        return crd
    crd = copy.deepcopy(crd)
    del crd["spec"]["conversion"]
    for version in crd["spec"]["versions"]:
        version["served"] = bool(version.get("storage"))
    return crd


def meaning(crd: Json) -> Any:
    """What is left of a CRD's spec without its descriptions, and without how it converts."""
    return _without_descriptions({key: value for key, value in crd["spec"].items() if key != "conversion"})


def _without_descriptions(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_descriptions(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: _without_descriptions(item)
        for key, item in value.items()
        if not (key == "description" and isinstance(item, str))
    }


def dropped_fields(obj: Json, schema: Json) -> Iterator[str]:
    """The paths in an object that the API server would prune under this schema. Its status is not asked."""
    content = {key: value for key, value in obj.items() if key != "status"}
    for path in _dropped(content, schema | {"x-kubernetes-embedded-resource": True}):
        yield path.removeprefix(".")


def _dropped(value: Any, schema: Any) -> Iterator[str]:
    if not isinstance(schema, dict):
        return
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from (f"[{index}]{path}" for path in _dropped(item, schema.get("items")))
    elif isinstance(value, dict):
        for key, item in value.items():
            if schema.get("x-kubernetes-embedded-resource") and key in ("apiVersion", "kind", "metadata"):
                continue
            inner = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
            if inner is None and not schema.get("x-kubernetes-preserve-unknown-fields"):
                yield f".{key}"
            yield from (f".{key}{path}" for path in _dropped(item, inner))
