from pathlib import Path

import pytest

from tests.framework.cli.folder import Folder


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker("commands")


@pytest.fixture
def empty(tmp_path):
    (tmp_path / "shop").mkdir()
    return Folder(tmp_path / "shop")


@pytest.fixture(scope="session")
def _initialised(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("template"))
    folder.ok("init", "--domain", "example.com", "--project-name", "shop")
    return folder.files()


@pytest.fixture
def shop(empty, _initialised):
    """A project as `init` leaves it."""
    for name, content in _initialised.items():
        empty.write(name, content)
    return empty
