import json
import os
import socket

import pytest

from tests.framework.connecting.mocks import Mocks


@pytest.fixture(scope="session")
def _mocks():
    with Mocks() as mocks:
        yield mocks


@pytest.fixture
def mocks(_mocks, monkeypatch, tmp_path):
    """The mocks, and an environment with no proxy, no home and no way to look a name up."""
    for name in os.environ:
        if name.upper().endswith("_PROXY") or name.startswith("KUBERNETES_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GODEBUG", "netdns=go")
    look_up = socket.getaddrinfo

    def only_this_machine(host, *args, **kwargs):
        if host not in ("localhost", "127.0.0.1", "0.0.0.0"):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return look_up(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", only_this_machine)
    _mocks.seen, _mocks.connections = {}, 0
    return _mocks


@pytest.fixture
def lay_out(mocks, tmp_path, monkeypatch):
    """Writes a case's files into the working directory, and sets its variables."""

    def filled(text):
        for name, value in (mocks.ports | {"folder": tmp_path}).items():
            text = text.replace(f"<{name}>", str(value))
        return text

    def write(case):
        for name, content in case.files.items():
            data = content if isinstance(content, bytes) else content.encode()
            encoding = json.detect_encoding(data)
            path = tmp_path / name
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(filled(data.decode(encoding)).encode(encoding))
            path.chmod(0o700 if name == "bin/login" else 0o600)
        for name, value in ({"KUBECONFIG": "config"} | case.env).items():
            monkeypatch.setenv(name, filled(value))
        monkeypatch.chdir(tmp_path)

    return write
