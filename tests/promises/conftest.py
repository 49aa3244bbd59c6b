import pytest

from tests.promises.release import RELEASES, unpack


@pytest.fixture(scope="session", params=RELEASES)
def release(request, tmp_path_factory):
    """A folder with a release's files."""
    return unpack(request.param, tmp_path_factory.mktemp("release"))
