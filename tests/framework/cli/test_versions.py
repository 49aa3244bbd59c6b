"""The ends of the tested range, which docs/testing.md gives. All other tests use the default versions."""

import re
import subprocess
import sys
import tomllib

import pytest

from kubewright.local.binaries import KUBERNETES, fetch_packages
from tests.framework.cli.folder import ENV, Folder
from tests.support import ROOT

OLDEST_KUBERNETES = "1.30"
NEWEST_PYTHON = "3.15"


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def check_both_projects(python, new_project):
    """`dev --once` fails unless every sample turns Ready."""
    assert re.search(r"^Memcached +sessions +Ready", Folder(ROOT, python).ok("dev", "--once"), re.MULTILINE)
    new_project.python = python
    new_project.ok("init", "--domain", "example.com")
    new_project.register()
    new_project.ok("sync")
    assert re.search(r"^Cache +cache-sample +Ready", new_project.ok("dev", "--once"), re.MULTILINE)
    new_project.ok(module="pytest")


def test_the_manual_gives_the_tested_range():
    oldest_python = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"]
    page = (ROOT / "docs/testing.md").read_text()
    assert f"| Kubernetes | {OLDEST_KUBERNETES} to {KUBERNETES} |" in page
    assert f"| Python | {oldest_python.removeprefix('>=')} to {NEWEST_PYTHON} |" in page


def test_on_the_oldest_kubernetes(empty, monkeypatch):
    packages = [f"kubernetes-server={OLDEST_KUBERNETES}", f"kubernetes-client={OLDEST_KUBERNETES}", "etcd"]
    programs = fetch_packages(f"kubernetes-{OLDEST_KUBERNETES}", packages) / "bin"
    assert f"v{OLDEST_KUBERNETES}." in run(programs / "kube-apiserver", "--version")
    monkeypatch.setitem(ENV, "KUBEBUILDER_ASSETS", str(programs))
    check_both_projects(sys.executable, empty)


@pytest.fixture
def newest_python(tmp_path):
    """With kubewright installed. pip compiles a library that has no wheel for it yet, which can need Rust."""
    prefix = fetch_packages(f"python-{NEWEST_PYTHON}", [f"python={NEWEST_PYTHON}"])
    run(prefix / "bin/python", "-m", "venv", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    run(
        python,
        "-m",
        "pip",
        "install",
        "--no-compile",
        "--constraint",
        ROOT / "constraints.txt",
        f"{ROOT}[dev]",
    )
    return python


def test_on_the_newest_python(empty, newest_python):
    assert run(newest_python, "--version").startswith(f"Python {NEWEST_PYTHON}.")
    check_both_projects(newest_python, empty)
