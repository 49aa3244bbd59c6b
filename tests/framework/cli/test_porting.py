"""A project that comes from kubebuilder."""

import re

import pytest

from kubewright.codegen.plurals import kubebuilders_plural
from tests.support import shared

PORTED = """\
# Kept as it is.
domain: example.com
layout:
- go.kubebuilder.io/v4
projectName: search
repo: example.com/search
version: "3"
resources:
- api: {crdVersion: v1, namespaced: true}
  domain: example.com
  group: find
  kind: SearchIndex
  version: v1
"""


def crd_names(folder):
    return [crd["metadata"]["name"] for crd in folder.objects("config/crd/bases/*.yaml")]


def test_kubebuilders_plurals():
    pairs = """
        SearchIndex:searchindices BookShelf:bookshelves SalesPerson:salespeople Repo:repoes Minio:minios
        Redis:redis DNSData:dnsdata Gateway:gateways Policy:policies Status:statuses Quota:quotas
        Alias:aliases HostAlias:hostalias Box:boxes Ox:oxen Podman:podmen Human:humans
        DataAnalysis:dataanalyses Cache:caches Spectrum:spectra Media:media
        UserInformation:userinformation Failsafe:failsaves Quiz:quizzes
    """
    wanted = dict(pair.split(":") for pair in pairs.split())
    assert {kind: kubebuilders_plural(kind) for kind in wanted} == wanted


def test_init_adds_what_is_missing_and_the_crd_keeps_kubebuilders_name(empty):
    kept = {"PROJECT": PORTED, "Makefile": "all:\n", "config/crd/bases/old.yaml": "{}\n"}
    for name, content in kept.items():
        empty.write(name, content)
    said = empty.ok("init")
    assert {name: empty.read(name) for name in kept} == kept
    assert "Makefile was there already" in said and "mv config config.old" in said
    assert 'name = "search"' in empty.read("pyproject.toml") and empty.read("main.py")
    assert "already exists" in empty.refused("init")

    (empty.path / "config").rename(empty.path / "config.old")
    assert "plural: searchindices" in empty.ok("sync")
    empty.ok(
        "create", "api", "--group", "find", "--version", "v2", "--kind", "SearchIndex", "--no-controller"
    )
    assert crd_names(empty) == ["searchindices.find.example.com"]
    empty.ok("sync", "--check")


def test_init_says_which_kept_files_are_for_go_and_replaces_them_once_they_are_gone(empty):
    empty.write("PROJECT", PORTED)
    empty.write(".dockerignore", "**\n!**/*.go\n")
    empty.write(".gitignore", "bin/*\n")
    said = empty.ok("init")
    assert "for kubewright's .dockerignore, move Go's away and run `kubewright init` again" in said
    assert "add .venv/" in said

    (empty.path / ".dockerignore").unlink()
    assert "move Go's away" not in empty.ok("init")
    assert "!build/constraints.txt" in empty.read(".dockerignore")


@pytest.mark.parametrize("layout", ["kubewright.io/v1", "go.kubebuilder.io/v4"])
def test_a_crd_that_kubewright_has_named_keeps_that_name(empty, layout):
    empty.write("PROJECT", PORTED.replace("go.kubebuilder.io/v4", "kubewright.io/v1"))
    empty.ok("sync")
    empty.edit("PROJECT", "kubewright.io/v1", layout)
    empty.ok("sync", "--check")
    assert crd_names(empty) == ["searchindexes.find.example.com"]


def test_an_imported_crd_keeps_its_name_whatever_kubebuilder_would_derive(shop, tmp_path):
    shop.ok("create", "api", "--group", "find", "--version", "v1", "--kind", "SearchIndex", "--no-controller")
    ported = type(shop)(tmp_path / "ported")
    ported.write("PROJECT", PORTED)
    ported.ok("import", *shop.path.glob("config/crd/bases/*.yaml"))
    assert crd_names(ported) == crd_names(shop) == ["searchindexes.find.example.com"]


PLUGINS = """\
- helm.kubebuilder.io/v2-alpha
- something.example.com/v1
plugins:
  helm.kubebuilder.io/v2-alpha: {output: dist}
  grafana.kubebuilder.io/v1-alpha: {}
projectName"""


def plugin_notes(said):
    return [line.removeprefix("note: ") for line in said.splitlines() if "the plugin" in line]


def test_plugins_without_effect_are_reported_and_kept(empty):
    empty.write("PROJECT", PORTED.replace("projectName", PLUGINS))
    notes = [
        "PROJECT:6: the plugin something.example.com/v1 has no effect",
        "PROJECT:8: the plugin helm.kubebuilder.io/v2-alpha has no effect; "
        "`kubewright chart` writes a Helm chart",
        "PROJECT:9: the plugin grafana.kubebuilder.io/v1-alpha has no effect; "
        "`kubewright sync` writes a dashboard to config/prometheus/dashboard.json",
    ]
    for command in (["init"], ["sync"], ["sync", "--check"]):
        assert plugin_notes(empty.ok(*command)) == notes
    assert PLUGINS in empty.read("PROJECT") and empty.read("config/prometheus/dashboard.json")


def test_a_layout_in_one_string_is_read_plugin_by_plugin(empty):
    layout = "layout: go.kubebuilder.io/v3,declarative.go.kubebuilder.io/v1"
    empty.write("PROJECT", PORTED.replace("layout:\n- go.kubebuilder.io/v4", layout))
    assert plugin_notes(empty.ok("init")) == [
        "PROJECT:3: the plugin declarative.go.kubebuilder.io/v1 has no effect"
    ]


@pytest.mark.parametrize(
    ("project", "plugins"),
    [
        ("infra-operator", ["manifests", "scorecard"]),
        ("kubebuilder-multigroup", ["deploy-image", "grafana"]),
        ("kubebuilder-getting-started", ["autoupdate", "helm"]),
    ],
)
def test_each_plugin_of_a_real_project_gets_advice(empty, project, plugins):
    empty.write("PROJECT", shared(f"reference/projects/{project}.PROJECT").read_bytes())
    assert re.findall(r"the plugin ([\w-]+)\S+ has no effect; ", empty.ok("init")) == plugins


def test_a_new_project_needs_a_domain(empty):
    assert "--domain" in empty.refused("init")


def test_a_port_with_two_versions_names_what_is_left_to_write(empty):
    empty.write("PROJECT", shared("reference/projects/kubebuilder-multiversion.PROJECT").read_text())
    empty.ok("init")
    said = empty.ok("import", shared("reference/import-corpus/batch.tutorial.kubebuilder.io_cronjobs.yaml"))
    conversion = "webhooks/batch/cronjob_v2_conversion.py"
    assert f"{conversion} must convert spec.schedule" in said
    assert "V1JobTemplateSpec" in empty.read("apis/batch/v1/cronjob.py")
    assert sum(len(path.read_text().splitlines()) for path in empty.path.glob("apis/**/*.py")) < 160
    assert [sample["spec"]["schedule"] for sample in empty.objects("config/samples/batch*")] == [
        "example",
        {},
    ]
    empty.lint()
    assert "1 passed, 9 skipped" in empty.ok("tests/batch", module="pytest")

    mark = "# To be written by hand: spec.schedule"
    text = empty.read(conversion).replace(
        "import CronJob as CronJobV2", "import CronJob as CronJobV2, Schedule"
    )
    text = text.replace(mark, 'hub.spec.schedule = spoke.spec.schedule.minute or "*"', 1)
    empty.write(conversion, text.replace(mark, "spoke.spec.schedule = Schedule(minute=hub.spec.schedule)"))
    assert "skipped" not in empty.ok("-k", "not crash and not restores", module="pytest")


def test_a_kept_dockerignore_that_lets_credentials_into_the_image_is_pointed_out(empty):
    empty.write("PROJECT", 'version: "3"\ndomain: example.com\nlayout: [go.kubebuilder.io/v4]\n')
    empty.write(".dockerignore", "# Ignore build and test binaries.\nbin/\n")
    assert "would put .git, .venv and credentials into the image" in empty.ok("init")

    (empty.path / "Dockerfile").unlink()
    empty.write(".dockerignore", b"bin/\r\n**/.*\r\n")
    assert "into the image" not in empty.ok("init")
