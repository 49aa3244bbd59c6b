import re

from tests.framework.cli.folder import Folder
from tests.support import ROOT


def test_the_website_example(shop):
    for name, content in Folder(ROOT / "examples/website").files().items():
        if name not in ("README.md", "ruff.toml"):
            shop.write(name, content)
    assert not re.search(r"^created .*\.py$", shop.ok("sync"), re.MULTILINE), "the example lacks a file"
    shop.lint()
    shop.ok("dev", module="mypy")
    shop.ok(module="pytest")
    assert re.findall(r"^Website +(\w+) +Ready", shop.ok("dev", "--once"), re.MULTILINE) == [
        "blog",
        "archive",
    ]
