"""The workflow that `init --ci github` writes. GitHub is not here, so its scripts are run by bash."""

import subprocess
import sys
from pathlib import Path

import pytest

from kubewright.local.binaries import fetch_packages
from kubewright.text.yamlio import load_documents
from tests.framework.cli.folder import ENV
from tests.framework.cli.repository import commit_all, git

WORKFLOW = ".github/workflows/operator.yml"


def run_step(project, name, **variables):
    jobs = load_documents(project.read(WORKFLOW), WORKFLOW)[0].value["jobs"]
    (script,) = [
        step["run"] for job in jobs.values() for step in job["steps"] if name in step.get("name", "")
    ]
    command = ["bash", "-e", "-c", script]
    return subprocess.run(command, cwd=project.path, env=ENV | variables, capture_output=True, text=True)


def test_actionlint_accepts_the_workflow_and_make_has_its_targets(empty):
    empty.ok("init", "--domain", "example.com", "--ci", "github")
    programs = fetch_packages("actionlint", ["actionlint", "shellcheck"]) / "bin"
    command = [programs / "actionlint", f"-shellcheck={programs}/shellcheck", WORKFLOW]
    done = subprocess.run(command, cwd=empty.path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

    targets = ["lint", "test", "docker-build"]
    assert all(f"run: make {target}" in empty.read(WORKFLOW) for target in targets)
    subprocess.run(["make", "--dry-run", *targets], cwd=empty.path, check=True)

    empty.edit(WORKFLOW, "needs: check", "needs: nothing")
    assert subprocess.run(command, cwd=empty.path).returncode == 1


def test_an_existing_project_gets_the_workflow_and_nothing_else(shop):
    (shop.path / "README.md").unlink()
    before = shop.files()
    assert shop.ok("init", "--ci", "github") == f"created {WORKFLOW}\n"
    assert shop.files() == before | {WORKFLOW: shop.read(WORKFLOW).encode()}

    shop.write(WORKFLOW, "mine")
    assert "was there already, and is kept" in shop.ok("init", "--ci", "github")
    assert shop.read(WORKFLOW) == "mine"
    assert "github" in shop.refused("init", "--ci", "jenkins")


def test_a_project_below_the_top_of_its_repository_is_told_to_move_the_workflow(shop):
    git(shop.path.parent, "init")
    assert "defaults.run.working-directory to shop" in shop.ok("init", "--ci", "github")


@pytest.mark.parametrize(
    ("ref_type", "ref", "tag"), [("tag", "v1.2.0+rc/1", "v1.2.0_rc_1"), ("branch", "7/merge", "0a1b")]
)
def test_the_images_name_is_one_that_a_registry_takes(shop, tmp_path, ref_type, ref, tag):
    shop.ok("init", "--ci", "github")
    given = {"GITHUB_REPOSITORY": "Acme/Shop", "GITHUB_SHA": "0a1b", "GITHUB_ENV": str(tmp_path / "env")}
    run_step(shop, "Name the image", GITHUB_REF_TYPE=ref_type, GITHUB_REF_NAME=ref, **given)
    assert (tmp_path / "env").read_text() == f"IMG=ghcr.io/acme/shop:{tag}\n"


def test_a_renamed_field_fails_the_pull_request_and_the_next_release(shop):
    def release(name):
        return run_step(shop, "last release", GITHUB_REF_NAME=name)

    def pull_request():
        return run_step(shop, "base branch", GITHUB_BASE_REF="main")

    shop.ok("init", "--ci", "github")
    (shop.path / ".venv").mkdir()
    (shop.path / ".venv/bin").symlink_to(Path(sys.executable).parent)
    shop.register()
    shop.ok("sync")
    model = "apis/cache/v1/cache.py"
    shop.edit(model, "\n\n\nclass CacheStatus", '\n    colour: str = "red"\n\n\nclass CacheStatus')
    shop.ok("sync")
    commit_all(shop.path)
    git(shop.path, "update-ref", "refs/remotes/origin/main", "HEAD")
    git(shop.path, "tag", "v0.1.0")
    first = release("v0.1.0")
    assert first.returncode == 0 and "nothing to compare with" in first.stdout
    assert pull_request().returncode == 0

    shop.edit(model, "colour", "color")
    shop.ok("sync")
    commit_all(shop.path)
    git(shop.path, "tag", "v0.2.0")
    for done in (pull_request(), release("v0.2.0")):
        assert done.returncode == 1 and "spec.colour" in done.stdout + done.stderr, done
