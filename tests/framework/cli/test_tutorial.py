from tests.framework.cli.folder import Folder
from tests.framework.cli.walkthroughs import blocks, check_sessions, follow_tutorial, run_commands
from tests.support import ROOT


def test_the_tutorial(empty, tmp_path):
    assert follow_tutorial(ROOT, empty) == ["7", "1"]
    commands = check_sessions(
        ROOT / "docs/tutorial.md", empty, tmp_path / "state", r"^Greeting +morning +Ready"
    )
    assert "plan -f" in commands[0] and "why" in commands[-1]


def test_the_readme_shows_real_output(tmp_path):
    ready = r"^Memcached +sessions +Ready"
    commands = check_sessions(ROOT / "README.md", Folder(ROOT), tmp_path / "state", ready)
    assert "plan -f" in commands[0] and "why" in commands[-1]


def test_the_examples_of_create(shop):
    run_commands(shop, blocks(ROOT / "docs/cli.md")[0][1])
    assert [entry["kind"] for entry in shop.entries()] == [
        "Frigate",
        "Harbour",
        "Deployment",
        "Certificate",
        "Frigate",
    ]
