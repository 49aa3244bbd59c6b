"""Each kubeconfig goes to kubectl and to our client, and the mocks must see the same from both."""

import json
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
import uvloop

from kubewright import ApiError
from kubewright.client.client import Client
from kubewright.client.config import load_config
from kubewright.client.connection import Connection
from kubewright.local.binaries import control_plane_binaries
from kubewright.model.errors import InputError
from tests.framework.connecting.cases import CASES

pytestmark = pytest.mark.servers
PATH = "/api/v1/namespaces/a"


@pytest.fixture(scope="module")
def kubectl():
    return control_plane_binaries()["kubectl"]


def take_traces(mocks, stderr):
    """What the mocks saw, and what an exec plugin was given and could say."""
    seen, mocks.seen = mocks.seen, {}
    with suppress(FileNotFoundError):
        seen["plugin's request"] = json.loads(Path("bin/asked").read_text().splitlines()[0])
        seen["plugin's arguments"] = Path("bin/given").read_text()
        seen["plugin's prompt is shown"] = "Open the page" in stderr
        Path("bin/asked").unlink()
    return seen


async def request(case):
    """The error, if there is one."""
    try:
        async with Client(load_config(case.kubeconfig, case.context)) as client:
            await client.request("GET", PATH)
    except (InputError, ApiError) as error:
        return str(error)
    return ""


async def echo(case):
    async with Connection(load_config(case.kubeconfig, case.context)) as connection:
        socket = await connection.websocket(PATH, [], "echo", lambda: None)
        await socket.send_bytes(b"hello")
        assert await socket.receive_bytes() == b"hello"
        await socket.close()


@pytest.mark.parametrize("name", CASES)
def test_a_kubeconfig_means_what_it_means_to_kubectl(name, mocks, kubectl, lay_out, capfd):
    case = CASES[name]
    lay_out(case)
    command = [kubectl, "get", "--raw", PATH]
    command += [f"--kubeconfig={case.kubeconfig}", f"--context={case.context}"]
    theirs = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
    from_kubectl = take_traces(mocks, theirs.stderr)
    assert bool(theirs.returncode) == bool(case.error), theirs.stderr
    assert {key: from_kubectl.get(key) for key in case.seen} == case.seen

    error = uvloop.run(request(case))
    assert re.search(case.error or "^$", error)
    assert not re.search("hush|secret|wrong@|12345", error)
    assert take_traces(mocks, capfd.readouterr().err) == from_kubectl

    if not case.error:
        uvloop.run(echo(case))
        assert mocks.seen == {key: value for key, value in from_kubectl.items() if "plugin" not in key}
