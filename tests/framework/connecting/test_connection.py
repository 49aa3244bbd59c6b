"""What a single request by kubectl cannot show, and where we differ from it."""

import asyncio
import json
import os
import pty
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from kubewright import ApiError
from kubewright.client.client import Client
from kubewright.client.config import load_config
from kubewright.model.errors import InputError
from tests.framework.connecting import cases


def answer(**status):
    Path("bin/reply").write_text(json.dumps({"apiVersion": cases.V1, "status": status}))


def runs():
    return len(Path("bin/asked").read_text().splitlines())


async def test_clients_share_a_plugins_answer_until_it_is_refused(lay_out, mocks):
    lay_out(cases.plugin(status={"token": "stale"}))
    async with Client(load_config()) as one, Client(load_config()) as other:
        with pytest.raises(ApiError, match="Unauthorized"):
            await one.request("GET", "/")
        assert runs() == 2
        answer(token="fresh")
        await asyncio.gather(*(client.request("GET", "/") for client in [one, other] * 5))
    assert (runs(), mocks.seen["authorization"]) == (3, "Bearer fresh")


async def test_a_plugin_runs_again_once_its_answer_has_expired(lay_out, mocks):
    lay_out(cases.plugin(status={"token": "old", "expirationTimestamp": "2001-01-01T00:00:00Z"}))
    async with Client(load_config()) as client:
        await client.request("GET", "/")
        answer(token="new")
        await client.request("GET", "/")
    assert mocks.seen["authorization"] == "Bearer new"


async def test_a_login_outlasts_the_request_that_began_it(lay_out, mocks):
    lay_out(cases.plugin())
    Path("bin/reply").unlink()
    os.mkfifo("bin/reply")
    async with Client(load_config()) as client:
        with pytest.raises(ApiError, match="no answer"):
            await client.request("GET", "/", timeout=0.05)
        await asyncio.to_thread(answer, token="late")
        await client.request("GET", "/")
    assert (runs(), mocks.seen["authorization"]) == (1, "Bearer late")


@pytest.mark.commands
def test_a_plugin_can_ask_at_the_terminal(lay_out, mocks):
    lay_out(cases.plugin({"interactiveMode": "Always"}))
    Path("bin/login").write_text(
        '#!/bin/sh\necho "$KUBERNETES_EXEC_INFO Password:" >&2\nread -r word\n'
        'echo "{\\"status\\": {\\"token\\": \\"$word\\"}}"\n'
    )
    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard, "wb", buffering=0) as keys, os.fdopen(terminal) as stdin:
        keys.write(b"stale\nstale\n")
        command = [sys.executable, "-m", "kubewright", "undeploy", "--kubeconfig=config", "--context=it"]
        done = subprocess.run(command, stdin=stdin, capture_output=True, text=True, timeout=120)
    assert '"interactive":true}} Password:' in done.stderr and "cannot undeploy: Unauthorized" in done.stderr
    assert mocks.seen["authorization"] == "Bearer stale"


@pytest.mark.parametrize(
    "proxy", ["http://a:b@127.0.0.1:<proxy>", "https://127.0.0.1:<tls_proxy>", "socks5://127.0.0.1:<socks>"]
)
async def test_requests_share_a_tunnel(lay_out, mocks, proxy):
    lay_out(cases.case({"server": cases.FAR, "proxy-url": proxy}))
    async with Client(load_config()) as client:
        for _ in range(3):
            await client.request("GET", "/")
    assert mocks.connections == 1


async def test_a_pod_reaches_its_own_cluster_without_the_proxy(lay_out, mocks):
    lay_out(cases.case({"server": cases.BY_ADDRESS}, env={"HTTPS_PROXY": cases.PROXY}))
    async with Client(replace(load_config(), in_pod=True)) as client:
        await client.request("GET", "/")
    assert "path" in mocks.seen and "proxy" not in mocks.seen


async def test_a_token_goes_over_plain_http_on_loopback(lay_out, mocks):
    lay_out(cases.case({"server": "http://127.0.0.1:<http>"}))
    async with Client(load_config()) as client:
        await client.request("GET", "/")
    assert mocks.seen["authorization"] == "Bearer secret"


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (cases.case({"server": None}), r"config:\d+: cluster 'it': server: Field required"),
        (cases.case({"server": "https://host:port"}), "cluster 'it': server: must be a URL"),
        (cases.saved(""), "config: current-context is not set"),
        (cases.saved(cases.config() | {"users": []}), "config: no user named 'it'"),
    ],
)
def test_nothing_is_guessed(lay_out, case, message):
    """kubectl would try localhost:8080, or ask for a user name."""
    lay_out(case)
    with pytest.raises(InputError, match=message):
        load_config()
