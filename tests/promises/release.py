"""The released commits, taken from git."""

import io
import subprocess
import tarfile

import pytest

from tests.support import ROOT

RELEASES = ["69f2c10"]
"""One commit for each format version, oldest first."""


def require(commit):
    """Skip the test where git does not have that commit."""
    if subprocess.run(
        ["git", "-C", ROOT, "cat-file", "-e", f"{commit}^{{commit}}"], capture_output=True
    ).returncode:
        pytest.skip(f"release {commit} is not in this clone's history; `git fetch --unshallow` brings it")


def unpack(commit, folder):
    """Write that commit's files into `folder`."""
    require(commit)
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", commit])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder
