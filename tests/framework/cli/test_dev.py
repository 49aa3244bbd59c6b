import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from kubewright.local.binaries import kubectl
from kubewright.testing import eventually
from tests.framework.cli.folder import ENV


@contextmanager
def dev(folder, state):
    """The process, and a function that gives its output so far."""
    log, command = (
        state.with_suffix(".log"),
        [sys.executable, "-m", "kubewright", "dev", "--state-dir", state],
    )
    env = ENV | {"PYTHONUNBUFFERED": "1", "KUBECONFIG": str(state.with_name("users-own"))}
    with log.open("w") as output:
        process = subprocess.Popen(command, cwd=folder.path, env=env, stdout=output, stderr=output)
    try:
        eventually(lambda: "\nready" in log.read_text(), 120, "dev is ready")
        yield process, log.read_text
    finally:
        process.kill()
        process.wait()


def processes_using(state):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            found += [path.parent.name] * (str(state).encode() in path.read_bytes())
    return found


def test_saving_reloads_and_keeps_the_clusters_objects(shop, tmp_path):
    shop.register()
    shop.ok("sync")
    state = tmp_path / "state"

    def child(path):
        flags = [
            f"--kubeconfig={state}/kubeconfig",
            f"--cache-dir={state}/kubectl",
            "-o",
            f"jsonpath={{{path}}}",
        ]
        return subprocess.run(
            [kubectl(), "get", "cm/cache-sample-cache", *flags], capture_output=True, text=True
        ).stdout

    with dev(shop, state) as (process, output):
        uid = eventually(lambda: child(".metadata.uid"))
        shop.edit("controllers/cache/cache.py", "cache.spec.message", "cache.spec.message +")
        eventually(
            lambda: "controllers/cache/cache.py:" in output() and "Waiting for the next save" in output()
        )
        shop.edit("controllers/cache/cache.py", "message +", "message.upper()")
        eventually(lambda: child(".data.message") == "HELLO", 60)
        assert child(".metadata.uid") == uid

        shop.register("- {group: cache, version: v1, kind: Shard, api: {}, controller: true}\n")
        eventually(lambda: "`kubewright sync` can write the model" in output())
        shop.ok("sync")
        eventually(
            lambda: any("shard-sample" in line and "Ready" in line for line in output().splitlines()), 60
        )

        assert len(processes_using(state)) >= 5
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    eventually(lambda: not processes_using(state))
    assert not (tmp_path / "users-own").exists()


@pytest.mark.skipif(not Path("/proc/self").exists(), reason="lists processes through /proc")
def test_a_crash_leaves_no_process(shop, tmp_path):
    with dev(shop, tmp_path / "state"):
        assert "another `kubewright dev`" in shop.refused("dev", "--state-dir", tmp_path / "state")
        assert len(processes_using(tmp_path / "state")) >= 4
    eventually(lambda: not processes_using(tmp_path / "state"))


def test_once_fails_on_a_sample_that_is_refused(shop):
    shop.register()
    shop.ok("sync")
    shop.edit("config/samples/cache_v1_cache.yaml", "message:", "mesage:")
    done = shop.run("dev", "--once", "--timeout", "1")
    assert done.returncode == 1
    assert "mesage" in done.stdout and "cache_v1_cache.yaml: Cache cache-sample was refused" in done.stderr


def test_a_stand_in_that_is_no_context_manager_is_explained(shop):
    shop.write("dev/provider.py", "def stand_in(stage):\n    yield\n")
    message = shop.refused("dev", "--once")
    assert "dev/provider.py" in message and "@contextlib.contextmanager" in message
