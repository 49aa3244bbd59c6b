import re
import shlex

from tests.support import ROOT


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def run_commands(folder, text):
    commands = [shlex.split(line) for line in text.splitlines()]
    return "".join(folder.ok(*arguments, module=program) for program, *arguments in commands)


def test_the_tutorial(empty):
    output = ""
    for language, text in blocks("docs/tutorial.md"):
        title, _, content = text.partition("\n")
        if language == "sh":
            output += run_commands(empty, text)
        elif title == "# PROJECT, at the end":
            empty.register(content)
        else:
            assert (empty.path / title[2:]).exists(), "the tutorial replaces a file that sync did not write"
            empty.write(title[2:], content)
    assert re.findall(r"(\d+) passed", output) == ["4", "1"]


def test_the_examples_of_create(shop):
    run_commands(shop, blocks("docs/cli.md")[0][1])
    assert [entry["kind"] for entry in shop.entries()] == [
        "Frigate",
        "Harbour",
        "Deployment",
        "Certificate",
        "Frigate",
    ]
