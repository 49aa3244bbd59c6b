"""The released commits, taken from git."""

import io
import subprocess
import tarfile

import pytest

from tests.support import ROOT

RELEASES = ["69f2c10"]
"""One commit for each format version, oldest first."""


def unpack(commit, folder):
    """Write that commit's files into `folder`. The test is skipped where git does not have them."""
    git = ["git", "-C", ROOT]
    if subprocess.run([*git, "cat-file", "-e", f"{commit}^{{commit}}"], capture_output=True).returncode:
        pytest.skip(f"release {commit} is not in this clone's history; `git fetch --unshallow` brings it")
    archive = subprocess.check_output([*git, "archive", commit])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder
