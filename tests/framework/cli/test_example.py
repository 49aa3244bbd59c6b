from tests.framework.cli.walkthroughs import check_website_example
from tests.support import ROOT


def test_the_website_example(shop):
    check_website_example(ROOT, shop)
