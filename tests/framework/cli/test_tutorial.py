from tests.framework.cli.walkthroughs import blocks, follow_tutorial, run_commands
from tests.support import ROOT


def test_the_tutorial(empty):
    assert follow_tutorial(ROOT, empty) == ["6", "1"]


def test_the_examples_of_create(shop):
    run_commands(shop, blocks(ROOT / "docs/cli.md")[0][1])
    assert [entry["kind"] for entry in shop.entries()] == [
        "Frigate",
        "Harbour",
        "Deployment",
        "Certificate",
        "Frigate",
    ]
