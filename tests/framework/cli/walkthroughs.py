"""The tutorial and the examples of a checkout, followed with today's kubewright."""

import re
import shlex

from tests.framework.cli.folder import Folder


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def run_commands(folder, text):
    commands = [shlex.split(line) for line in text.splitlines()]
    return "".join(folder.ok(*arguments, module=program) for program, *arguments in commands)


def follow_tutorial(checkout, empty):
    """Returns how many tests passed in each run of pytest."""
    output = ""
    for language, text in blocks(checkout / "docs/tutorial.md"):
        title, _, content = text.partition("\n")
        if language == "sh":
            output += run_commands(empty, text)
        elif title == "# PROJECT, at the end":
            empty.register(content)
        else:
            assert (empty.path / title[2:]).exists(), "the tutorial replaces a file that sync did not write"
            empty.write(title[2:], content)
    return re.findall(r"(\d+) passed", output)


def check_example(folder, shop):
    """Does what an example's README says. Returns what `dev --once` printed."""
    for name, content in Folder(folder).files().items():
        if name not in ("README.md", "ruff.toml"):
            shop.write(name, content)
    assert not re.search(r"^created .*\.py$", shop.ok("sync"), re.MULTILINE), "the example lacks a file"
    shop.lint()
    if (folder / "dev").is_dir():
        shop.ok("dev", module="mypy")
    shop.ok(module="pytest")
    return shop.ok("dev", "--once")


def check_website_example(checkout, shop):
    printed = check_example(checkout / "examples/website", shop)
    assert re.findall(r"^Website +(\w+) +Ready", printed, re.MULTILINE) == ["blog", "archive"]
