"""Programs that were written against a release pass unedited."""

import pytest

from tests.framework.cli.folder import Folder
from tests.framework.cli.walkthroughs import check_website_example, follow_tutorial

pytestmark = pytest.mark.commands


def test_the_released_tutorial(release, tmp_path):
    (tmp_path / "hello").mkdir()
    assert follow_tutorial(release, Folder(tmp_path / "hello")) == ["4", "1"]


def test_the_released_website_example(release, tmp_path):
    shop = Folder(tmp_path)
    shop.ok("init", "--domain", "example.com", "--project-name", "shop")
    check_website_example(release, shop)
