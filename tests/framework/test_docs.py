import re
from dataclasses import fields
from pathlib import Path

import kubewright
from kubewright import kind_of, testing
from kubewright.codegen.crd import build_crds
from kubewright.manager.options import Options
from kubewright.project.registry import Project, Registration
from kubewright.testing import eventually
from tests.support import OWN_A_NEW_KIND, ROOT, secret

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            if not path.exists() or (anchor and anchor not in anchors(path)):
                broken.append((page.name, target, anchor))
    assert broken == []


def test_every_public_name_and_flag_is_in_the_manual():
    api, operations = ((ROOT / "docs" / name).read_text() for name in ("api.md", "operations.md"))
    assert [name for name in kubewright.__all__ if not re.search(rf"\b{name}\b", api)] == []
    manual = (ROOT / "docs/testing.md").read_text() + (ROOT / "docs/cli.md").read_text()
    unnamed = [name for name in testing.__all__ if not re.search(rf"\b{name}\b", manual)]
    assert unnamed == []
    assert [
        flag.name for flag in fields(Options) if f"--{flag.name.replace('_', '-')}" not in operations
    ] == []


async def test_the_example_of_testing_in_memory_passes():
    code = {}
    exec(re.findall(r"```python\n(.*?)```", (ROOT / "docs/testing.md").read_text(), re.DOTALL)[0], code)
    tests = [function for name, function in code.items() if name.startswith("test_")]
    assert len(tests) == 2
    for test in tests:
        await test()


def test_the_readmes_controller_works(cluster, kube, install_crd, start_manager):
    code = {"__name__": __name__}
    exec(re.findall(r"```python\n(.*?)```", PAGES[0].read_text(), re.DOTALL)[0], code)
    kind = kind_of(code["Copy"])
    install_crd(
        *build_crds(Project("readme", Path(), [Registration(kind, code["Copy"])]), cluster.client_config())
    )
    code["CopyController"].permissions = (OWN_A_NEW_KIND,)
    start_manager(code["CopyController"])
    kube.create(kind.new("copy", spec={"source": "original"}))
    for value in ("one", "two"):
        data = kube.apply(secret("original", {"key": value}))["data"]
        eventually(lambda data=data: kube.get("Secret", "copy")["data"] == data)
    kube.wait(kind, "copy")
