"""The tutorial and the examples of a checkout, followed with today's kubewright."""

import re
import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path

from kubewright.testing import eventually
from tests.framework.cli.folder import ENV, Folder, dev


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
        elif language == "console":
            continue  # these need a running `dev`: see check_sessions
        elif title == "# PROJECT, at the end":
            empty.register(content)
        else:
            assert (empty.path / title[2:]).exists(), "the tutorial replaces a file that sync did not write"
            empty.write(title[2:], content)
    return re.findall(r"(\d+) passed", output)


def check_sessions(page, folder, state, settled):
    """With `dev` running, each command of the page's `console` blocks prints what the page shows.

    A line `...` stands for any others. `settled` is the line by which `dev` says that it is time to start.
    """
    env = ENV | {
        "KUBECONFIG": str(state / "kubeconfig"),
        "PATH": f"{Path(sys.executable).parent}:{ENV['PATH']}",
    }

    def prints(command, shown):
        done = subprocess.run(
            ["bash", "-c", command], cwd=folder.path, env=env, capture_output=True, text=True
        )
        pieces = _without_times(shown).split("...\n")
        assert not done.stderr and re.match(
            ".*".join(map(re.escape, pieces)), _without_times(done.stdout), re.DOTALL
        ), done.stdout + done.stderr
        return True

    sessions = "".join(text for language, text in blocks(page) if language == "console")
    commands = [each.split("\n", 1) for each in re.split(r"^\$ ", sessions, flags=re.MULTILINE)[1:]]
    with dev(folder, state) as (_, output):
        eventually(lambda: re.search(settled, output(), re.MULTILINE), 120, "the sample is Ready")
        for command, shown in commands:
            eventually(partial(prints, command, shown), 60, command)
    return [command for command, _ in commands]


def _without_times(text):
    """Nor what differs in each cluster, or goes with the width of a time."""
    text = re.sub(r"\b(\d[\d.]*(ms|s|m|h))+\b|\b[0-9a-f]{32}\b", "_", text)
    return re.sub(r"^ | $", "", re.sub(" +", " ", text), flags=re.MULTILINE)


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
