"""The package as users get it, in a new environment outside the checkout."""

import json
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.framework.cli.folder import ENV, Folder
from tests.framework.cli.repository import commit_all, git
from tests.support import ROOT


def run(*command, cwd=None, env=None):
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repository with the checkout's files as they are now."""
    copy = tmp_path_factory.mktemp("source")
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split(
        "\0"
    ):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    commit_all(copy)
    return copy


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    venv = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", venv)
    return venv / "bin" / "python"


def wheel_url(source):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", cwd=source)
    (wheel,) = source.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name.split("/")[0] for name in archive.namelist() if ".dist-info" not in name} == {
            "kubewright"
        }
    return wheel.as_uri()


@pytest.mark.parametrize(
    "url_of", [wheel_url, lambda source: f"git+file://localhost{source}"], ids=["wheel", "git"]
)
def test_from_nothing_to_a_tested_operator(source, python, url_of, tmp_path):
    url, folder = url_of(source), Folder(tmp_path, python)
    folder.ok("uninstall", "--yes", "kubewright", module="pip")
    pinned = ["--constraint", ROOT / "constraints.txt"]
    folder.ok("install", "--no-compile", *pinned, f"kubewright[dev] @ {url}", module="pip")
    bundled = folder.run("dev", "--once")
    assert bundled.returncode == 0 and "the project that comes with kubewright" in bundled.stderr, bundled
    # By the name that stored pod specs hold. With no settings, the program stops at the first that it needs.
    command = [python, "-P", "-m", "kubewright.bundled.controllers.whisk.programs", "etcd"]
    job = subprocess.run(command, env={"WHISK_SETTINGS": "{}"}, capture_output=True, text=True)
    assert "bundled/programs/whisk/etcd.py" in job.stderr and "KeyError: 'url'" in job.stderr, job.stderr

    folder.ok("init", "--domain", "example.com")
    report = folder.ok(
        "install", "--dry-run", "--ignore-installed", "--quiet", "--report=-", *pinned, ".[dev]", module="pip"
    )
    installed = {each["metadata"]["name"].lower() for each in json.loads(report)["install"]}
    assert {"pytest", "mypy"} <= installed and not installed & {"azure-core", "aiokafka", "minio", "redis"}
    folder.register()
    folder.ok("sync")
    assert "cache-sample" in folder.ok("dev", "--once")
    assert "8 passed" in folder.ok("-q", module="pytest")
    folder.ok("wheel", "--no-deps", "--wheel-dir", "build/wheels", ".", module="pip")


def test_a_colleague_tests_and_upgrades_a_clone_when_the_authors_folders_are_gone(source, python, tmp_path):
    home, clone = tmp_path / "author", tmp_path / "a colleague" / "shop"
    shutil.copytree(source, home / "kubewright")
    (home / "shop").mkdir()
    author = Folder(home / "shop", python)
    author.ok("uninstall", "--yes", "kubewright", module="pip")
    pinned = ["--constraint", ROOT / "constraints.txt"]
    author.ok("install", "--no-compile", *pinned, "--editable", f"{home}/kubewright[tools]", module="pip")
    author.ok("init", "--domain", "example.com")
    author.register()
    author.ok("sync")
    commit_all(author.path)
    git(tmp_path, "clone", author.path, clone)
    shutil.rmtree(home)

    def make(*targets):
        env = ENV | {"PIP_CONSTRAINT": str(ROOT / "constraints.txt"), "PIP_COMPILE": "0"}
        return run("make", *targets, f"PYTHON={sys.executable}", cwd=clone, env=env)

    assert " passed" in make("lint", "test")
    colleague = Folder(clone, clone / ".venv/bin/python")
    assert "has this kubewright already" in colleague.ok("vendor")
    assert git(clone, "status", "--short") == ""
    (tmp_path / "elsewhere").mkdir()
    assert "no PROJECT at or above" in Folder(tmp_path / "elsewhere", colleague.python).refused("list")

    # Another copy of the same release, vendored from another environment, reaches this .venv.
    shutil.copytree(source, tmp_path / "newer")
    (tmp_path / "newer/kubewright/novelty.py").write_text("print('new')\n")
    upgrader = Folder(clone, python)
    upgrader.ok("install", "--no-deps", tmp_path / "newer", module="pip")
    upgrader.ok("vendor")
    make("manifests")
    assert colleague.ok(module="kubewright.novelty") == "new\n"
    assert len(list(clone.glob("third_party/*.whl"))) == 1
