"""Packs the running copy of kubewright as a wheel.

It reads the installed files, since the checkout or wheel that they came from may be gone or have changed.
"""

import base64
import csv
import hashlib
import io
import re
import zipfile
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import kubewright

_WHEEL = b"Wheel-Version: 1.0\nGenerator: kubewright\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
_INFO = "dist-info"
"""Stands for the folder of the metadata until the version, which is part of its name, is known."""


@dataclass(frozen=True)
class Wheel:
    name: str
    content: bytes


def pack_running_copy() -> Wheel:
    """The version ends in a digest of the files, so that pip tells two copies of one release apart."""
    distribution = metadata.distribution("kubewright")
    release = distribution.version.partition("+")[0]
    files = _package_files() | _metadata_files(distribution)
    files[f"{_INFO}/METADATA"] = _with_version(files[f"{_INFO}/METADATA"], release)
    version = f"{release}+h{hashlib.sha256(_record(files)).hexdigest()[:10]}"
    files[f"{_INFO}/METADATA"] = _with_version(files[f"{_INFO}/METADATA"], version)

    info = f"kubewright-{version}.dist-info"
    files = {re.sub(f"^{_INFO}", info, name): content for name, content in files.items()}
    files[f"{info}/RECORD"] = _record(files) + f"{info}/RECORD,,\n".encode()
    return Wheel(f"kubewright-{version}-py3-none-any.whl", _zip(files))


def _package_files() -> dict[str, bytes]:
    """The framework, without the project that comes with it and without what tools leave lying about."""
    package = Path(kubewright.__file__).parent
    files = {}
    for path in sorted(package.rglob("*")):
        parts = path.relative_to(package).parts
        left_over = any(part.startswith((".", "__pycache__")) or part.endswith("~") for part in parts)
        if path.is_file() and parts[0] != "bundled" and not left_over:
            files["/".join(["kubewright", *parts])] = path.read_bytes()
    return files


def _metadata_files(distribution: metadata.Distribution) -> dict[str, bytes]:
    """Not those that the installer added: one of them holds the path that it installed from."""
    files = {f"{_INFO}/WHEEL": _WHEEL}
    for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
        if text := distribution.read_text(name):
            files[f"{_INFO}/{name}"] = text.encode()
    return files


def _with_version(headers: bytes, version: str) -> bytes:
    return re.sub(rb"(?m)^Version: .*", f"Version: {version}".encode(), headers, count=1)


def _record(files: dict[str, bytes]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for name, content in files.items():
        checksum = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
        writer.writerow([name, f"sha256={checksum}", len(content)])
    return text.getvalue().encode()


def _zip(files: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            member = zipfile.ZipInfo(name)  # with a fixed date
            member.external_attr = 0o100644 << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
