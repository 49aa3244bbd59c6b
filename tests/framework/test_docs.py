import re
from dataclasses import fields
from pathlib import Path

import kubewright
from kubewright import kind_of
from kubewright.codegen.crd import build_crds
from kubewright.manager.options import Options
from kubewright.project.registry import Project, Registration
from kubewright.testing import eventually
from tests.support import NEW_OWNER_SECONDS, ROOT, secret

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            broken += [(page.name, target, anchor)] * (
                not path.exists() or bool(anchor and anchor not in anchors(path))
            )
    assert broken == []


def test_every_public_name_and_flag_is_in_the_manual():
    api, operations = ((ROOT / "docs" / name).read_text() for name in ("api.md", "operations.md"))
    assert [name for name in kubewright.__all__ if not re.search(rf"\b{name}\b", api)] == []
    assert [
        flag.name for flag in fields(Options) if f"--{flag.name.replace('_', '-')}" not in operations
    ] == []


def test_the_readmes_controller_works(cluster, kube, install_crd, start_manager):
    code = {"__name__": __name__}
    exec(re.findall(r"```python\n(.*?)```", PAGES[0].read_text(), re.DOTALL)[0], code)
    kind = kind_of(code["Copy"])
    install_crd(
        *build_crds(Project("readme", Path(), [Registration(kind, code["Copy"])]), cluster.client_config())
    )
    start_manager(code["CopyController"])
    kube.create(kind.new("copy", spec={"source": "original"}))
    for value in ("one", "two"):
        data = kube.apply(secret("original", {"key": value}))["data"]
        eventually(lambda data=data: kube.get("Secret", "copy")["data"] == data, NEW_OWNER_SECONDS)
    kube.wait(kind, "copy")
