"""A project's own copy of kubewright. test_install.py builds such a project as a colleague."""

import re
import subprocess
import tomllib
import zipfile

import pytest

from tests.framework.cli.folder import Folder
from tests.framework.cli.repository import commit_all, git
from tests.support import ROOT

EARLIER_STEP = """\
docker-build:
	rm -rf build/wheels
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir build/wheels \\
		"$$(sed -nE 's/.*"kubewright(\\[otel\\])?([ >=][^"]*)".*/kubewright\\2/p' pyproject.toml)"
"""
WHEEL_URL = r" @ \{root:uri\}/third_party/[^\"]+"


def wheel_of(project):
    (wheel,) = project.path.glob("third_party/*.whl")
    return wheel


def require_from(project, source):
    """Makes it a project from before `vendor`."""
    project.write("pyproject.toml", re.sub(WHEEL_URL, source, project.read("pyproject.toml")))
    wheel_of(project).unlink()


def test_a_new_project_holds_the_framework_and_no_path_of_this_machine(shop):
    with zipfile.ZipFile(wheel_of(shop)) as wheel:
        packed = {name: wheel.read(name) for name in wheel.namelist()}
    assert packed["kubewright/codegen/vendor.py"] == (ROOT / "kubewright/codegen/vendor.py").read_bytes()
    assert {"kubewright/py.typed", "kubewright/codegen/templates/project/Makefile.j2"} <= set(packed)
    assert any(name.endswith("/licenses/LICENSE") for name in packed)
    assert not [name for name in packed if re.search("bundled|__pycache__|direct_url", name)]
    assert not [name for name, content in (shop.files() | packed).items() if bytes(ROOT) + b"/" in content]
    assert "file:" not in shop.read("pyproject.toml")
    assert "note:" not in shop.ok("sync")


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        (" @ file:///home/author/kubewright", "a path on this machine"),
        (" @ git+file://localhost/home/author/kubewright@0a1b2c", "a path on this machine"),
        (">=0.1.0", "may be a stranger's"),
        ("", "may be a stranger's"),
    ],
)
def test_an_earlier_project_is_told_and_ends_up_as_a_new_one(shop, source, advice):
    new = shop.files()
    require_from(shop, source)
    said = shop.ok("sync", "--check")
    assert said.count(advice) == 1 and "run `kubewright vendor`" in said
    shop.ok("vendor")
    assert shop.files() == new
    assert "has this kubewright already" in shop.ok("vendor")


def test_a_remote_url_is_the_authors_choice(shop):
    require_from(shop, " @ https://example.com/kubewright-0.1.0-py3-none-any.whl")
    assert "note:" not in shop.ok("sync")


def test_kubewrights_own_extras_draw_no_advice():
    assert "kubewright vendor" not in Folder(ROOT).ok("sync", "--check")


def test_an_earlier_makefile_takes_the_wheel_from_the_project(shop):
    require_from(shop, " @ file:///home/author/kubewright")
    shop.write("Makefile", EARLIER_STEP.encode())
    assert "note:" not in shop.ok("vendor")
    subprocess.run(["make", "docker-build"], cwd=shop.path, check=True)
    assert [path.name for path in shop.path.glob("build/wheels/*")] == [wheel_of(shop).name]

    shop.write("Makefile", b"image:\n\tpip wheel something\n")
    assert "if `pip wheel` in the Makefile builds kubewright" in shop.ok("vendor")


def test_an_upgrade_changes_nothing_but_the_requirements_and_the_wheel(shop):
    current = wheel_of(shop)
    current.rename(current.with_name("kubewright-0.0.9+h0-py3-none-any.whl"))
    shop.write("third_party/kubewright_addons-1-py3-none-any.whl", "another library")
    text = (
        '[build-system]\r\nbuild-backend = "hatchling.build"\r\n'
        '[project]\r\nname = "kubewright"  # caf\u00e9\r\ndependencies = [\r\n'
        "  'kubewright[otel] @ URL ; os_name == \"posix\"',  # ours\r\n"
        '  "kubewright-addons>=1",\r\n]\r\n'
        "[tool.hatch.metadata]\r\nallow-direct-references = true\r\n"
    )
    shop.write("pyproject.toml", text.replace("URL", "{root:uri}/third_party/old.whl").encode())
    shop.ok("vendor")
    wanted = text.replace("URL", f"{{root:uri}}/third_party/{current.name}")
    assert (shop.path / "pyproject.toml").read_bytes() == wanted.encode()
    assert {path.name for path in current.parent.glob("*.whl")} == {
        current.name,
        "kubewright_addons-1-py3-none-any.whl",
    }


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[project]", "[project", "is not valid TOML"),
        ("hatchling.build", "setuptools.build_meta", "build-system.build-backend"),
        ("allow-direct-references = true", "allow-direct-references = false", "allow-direct-references"),
        ('"kubewright', '"other', 'lacks "kubewright"'),
        ('["kubewright>=0.1"]', '["""kubewright>=0.1"""]', "cannot rewrite 'kubewright>=0.1'"),
        ('["kubewright>=0.1"]', "3", "project.dependencies: must be a list"),
    ],
)
def test_a_file_that_cannot_be_rewritten_is_refused(shop, old, new, message):
    require_from(shop, ">=0.1")
    shop.edit("pyproject.toml", old, new)
    assert message in shop.refused("vendor")
    shop.ok("sync", "--check")


def test_the_name_in_other_lists_is_left_alone(shop):
    others = (
        '\n[tool.ruff.lint.isort]\nknown-third-party = ["kubewright"]\n'
        '\n[[tool.mypy.overrides]]\nmodule = [\n    "kubewright",\n]\n'
    )
    shop.edit("pyproject.toml", "[project]\n", '[project]\nkeywords = ["operator", "kubewright"]\n')
    shop.edit(
        "pyproject.toml", 'lint.select = ["E", "W", "F", "I", "B", "UP", "SIM"]\nlint.ignore = ["E501"]\n', ""
    )
    shop.write("pyproject.toml", wanted := shop.read("pyproject.toml") + others)
    require_from(shop, "")
    assert "note:" not in shop.ok("vendor")
    assert shop.read("pyproject.toml") == wanted


@pytest.mark.parametrize(
    ("table", "key", "value"),
    [
        ("dependency-groups", "dev", '["kubewright[tools] @ file:///home/author/kubewright"]'),
        ("tool.hatch.envs.default", "dependencies", '["kubewright[tools] @ file:///home/author/kubewright"]'),
        ("tool.uv.sources", "kubewright", '{ path = "/home/author/kubewright" }'),
    ],
)
def test_a_source_that_another_tool_reads_is_kept_and_pointed_out(shop, table, key, value):
    theirs = f"\n[{table}]\n{key} = {value}\n"
    wanted = shop.read("pyproject.toml") + theirs
    require_from(shop, " @ file:///home/author/kubewright")
    shop.write("pyproject.toml", shop.read("pyproject.toml") + theirs)
    assert f"{table}.{key} still takes kubewright from elsewhere" in shop.ok("vendor")
    assert shop.read("pyproject.toml") == wanted


def test_a_repository_that_takes_every_file_for_text_leaves_the_wheel_whole(shop, tmp_path):
    shop.write(".gitattributes", "* text eol=lf\n")
    wheel = wheel_of(shop)
    wheel.write_bytes(wheel.read_bytes() + b"\r\n")  # which a wheel holds only by chance
    commit_all(shop.path)
    git(tmp_path, "clone", shop.path, "clone")
    assert wheel_of(Folder(tmp_path / "clone")).read_bytes() == wheel.read_bytes()


def test_a_wheel_that_git_ignores_is_pointed_out(empty):
    git(empty.path, "init")
    empty.write(".gitignore", "*.whl\n")
    assert "git ignores third_party/kubewright-" in empty.ok("init", "--domain", "example.com")


def test_init_adds_no_wheel_for_a_pyproject_that_it_keeps(empty):
    empty.write("pyproject.toml", '[project]\nname = "mine"\ndependencies = ["kubewright"]\n')
    assert "kubewright vendor" in empty.ok("init", "--domain", "example.com")
    assert not (empty.path / "third_party").exists()
    assert tomllib.loads(empty.read("pyproject.toml"))["project"]["dependencies"] == ["kubewright"]
