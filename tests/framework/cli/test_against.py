"""`sync --check --against`, as an author and a CI job use it."""

import shutil
import subprocess

import pytest

from tests.framework.cli import folder
from tests.framework.cli.folder import Folder

MODEL = "apis/cache/v1/cache.py"
RENAMED = "Cache.cache.example.com v1 spec.message: removed"


def git(place, *arguments):
    identity = ["-c", "user.name=Author", "-c", "user.email=author@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *identity, *arguments], cwd=place, check=True, capture_output=True)


def commit(place, tag):
    git(place, "add", "--all")
    git(place, "commit", "--allow-empty", "--message", tag)
    git(place, "tag", tag)


@pytest.fixture(scope="module")
def _repository(tmp_path_factory):
    top = tmp_path_factory.mktemp("repository")
    git(top, "init")
    commit(top, "before-the-project")
    (top / "ops" / "my shop").mkdir(parents=True)
    shop = Folder(top / "ops" / "my shop")
    shop.ok("init", "--domain", "example.com", "--project-name", "shop")
    shutil.rmtree(shop.path / "config")
    commit(top, "before-config")
    shop.register("- {group: cache, version: v1, kind: Cache, api: {namespaced: true}}\n")
    shop.ok("sync")
    model = shop.read(MODEL)
    shop.write(MODEL, "raise SystemExit('the code of a ref must not run')")
    commit(top, "release")
    shop.write(MODEL, model)
    commit(top, "latest")
    return top


@pytest.fixture
def shop(_repository, tmp_path):
    """A released project, in a subfolder of its repository."""
    return Folder(shutil.copytree(_repository, tmp_path / "repository") / "ops" / "my shop")


def rename_the_field(shop):
    shop.edit(MODEL, "message: str", "text: str")


def test_a_rename_fails_until_it_is_accepted(shop):
    shop.edit(MODEL, "class CacheStatus", "    size: int = 1\n\n\nclass CacheStatus")
    shop.ok("sync")
    assert "No breaking change against release (1 CRD" in shop.ok("sync", "--check", "--against", "release")

    rename_the_field(shop)
    message = shop.refused("sync", "--check", "--against", "release")
    assert "run `kubewright sync`" in message and RENAMED in message and 'Field(alias="message")' in message
    shop.ok("sync")
    shop.write("config/accepted-breaks.txt", f"\ufeff# Nobody has set it.\r\n{RENAMED} \r\n".encode())
    assert f"accepted: {RENAMED}" in shop.ok("sync", "--check", "--against", "release")

    shop.edit(MODEL, "observed_generation: int = omitempty(0)", 'observed_generation: str = omitempty("")')
    message = shop.refused("sync", "--check", "--against", "before-config", "--against", "HEAD~1")
    assert (
        "1 breaking change against HEAD~1" in message and "status.observedGeneration: type changed" in message
    )


def test_a_ref_from_before_the_crds_passes_and_says_so(shop):
    printed = shop.ok("sync", "--check", "--against", "before-the-project", "--against", "before-config")
    assert "the project did not exist at before-the-project" in printed
    assert "before-config has no CRD in ops/my shop/config/crd/bases" in printed
    shop.write(".gitignore", "config/\n")
    assert "git ignores config/crd/bases" in shop.refused("sync", "--check", "--against", "before-config")


def test_a_ref_with_kinds_and_without_their_crds_fails(shop):
    git(shop.path, "rm", "-r", "--cached", "config")
    git(shop.path, "commit", "--message", "forgot config")
    message = shop.refused("sync", "--check", "--against", "HEAD")
    assert "defines kinds, but has no CRD in ops/my shop/config/crd/bases" in message


def test_another_plural_of_the_only_kind_is_named(shop):
    shop.edit(MODEL, "kstatus=True,", 'kstatus=True, plural="stores",')
    assert "plural changed from caches to stores" in shop.refused("sync", "--check", "--against", "release")


def test_a_project_that_has_moved_is_found_by_its_name(shop, monkeypatch):
    top = shop.path.parent.parent
    moved = Folder(shop.path.rename(top / "operator"))
    rename_the_field(moved)
    git(top, "branch", "cluster", "release")
    monkeypatch.setitem(folder.ENV, "GIT_DIR", str(top / ".git"))  # as in a hook
    assert RENAMED in moved.refused("sync", "--check", "--against", "heads/cluster")


def test_what_git_cannot_give_is_explained(shop, tmp_path, monkeypatch):
    def refused(ref, project=shop):
        return project.refused("sync", "--check", f"--against={ref}")

    assert "--against v9: git knows no such commit" in refused("v9")
    assert "git knows no such commit" in refused("--all")
    assert "--against is empty" in refused("")
    assert "--against goes with --check" in shop.refused("sync", "--against", "release")
    assert "go with `--against cluster`" in shop.refused("sync", "--check", "--context", "production")

    git(tmp_path, "clone", "--depth=1", (tmp_path / "repository").as_uri(), "shallow")
    clone = Folder(tmp_path / "shallow" / "ops" / "my shop")
    assert "git fetch --unshallow" in refused("release", clone)
    shutil.rmtree(tmp_path / "shallow" / ".git")
    monkeypatch.setitem(folder.ENV, "LC_ALL", "C")
    assert "not a git repository" in refused("release", clone)
    monkeypatch.setitem(folder.ENV, "PATH", str(tmp_path))
    assert "cannot run git" in refused("release")


def test_a_cluster_tells_the_projects_crds_from_others(shop, cluster, install_crd):
    (ours,) = shop.objects("config/crd/bases/*.yaml")
    names = {"kind": "Other", "plural": "others"}
    theirs = ours | {
        "metadata": {"name": "others.cache.example.com"},
        "spec": ours["spec"] | {"names": names},
    }
    install_crd(ours, theirs)
    check = ("sync", "--check", "--against", "cluster", "--kubeconfig", cluster.kubeconfig)
    printed = shop.ok(*check)
    assert "(1 CRD compared)" in printed and "others.cache.example.com does not say which project" in printed
    rename_the_field(shop)
    assert RENAMED in shop.refused(*check)
    shop.edit("PROJECT", "- {group: cache", "# - {group: cache")
    assert "Cache.cache.example.com: CRD removed" in shop.refused(*check)

    powerless = cluster.write_kubeconfig("powerless", cluster.config(cluster.account_token("powerless")))
    assert "cannot read the CRDs" in shop.refused(*check[:-1], powerless)
