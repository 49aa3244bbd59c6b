import re

import pytest

from tests.framework.cli.walkthroughs import check_example
from tests.support import ROOT

EXAMPLES = sorted(path.parent for path in ROOT.glob("examples/*/PROJECT"))


@pytest.mark.parametrize("folder", EXAMPLES, ids=lambda folder: folder.name)
def test_an_example_passes_its_checks_and_its_samples_become_ready(folder, shop):
    printed = check_example(folder, shop)
    kinds = {entry["kind"] for entry in shop.entries()}
    samples = [obj for obj in shop.objects("config/samples/*_*.yaml") if obj["kind"] in kinds]
    assert samples
    for obj in samples:
        assert re.search(rf"^{obj['kind']} +{obj['metadata']['name']} +Ready", printed, re.MULTILINE), printed


def test_the_cronjob_examples_models_are_short():
    lines = [
        line for path in ROOT.glob("examples/cronjob/apis/**/*.py") for line in path.read_text().splitlines()
    ]
    assert 0 < len(lines) < 120
