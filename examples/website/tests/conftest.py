import pytest

from dev.provider import Provider


@pytest.fixture(autouse=True)
def provider(monkeypatch):
    """Every test gets it, since no manager starts without the setting."""
    provider = Provider()
    with provider.serve() as url:
        monkeypatch.setenv("DNS_API_URL", url)
        yield provider
