"""A project in a temporary folder, driven through the command line as a user would."""

import os
import shutil
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from pathlib import Path

from kubewright.testing import eventually
from kubewright.text.yamlio import load_documents, read_objects, read_text
from tests.support import ROOT

CACHE = """
- group: cache
  version: v1
  kind: Cache
  api: {namespaced: true}
  controller: true
  webhooks: {defaulting: true, validation: true}
"""
ENV = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST_")}


class Folder:
    def __init__(self, path, python=sys.executable):
        self.path, self.python = Path(path), python

    def run(self, *arguments, module="kubewright"):
        if module == "mypy":
            self._warm_mypy()
        command = [self.python, "-P", "-m", module, *map(str, arguments)]
        return subprocess.run(
            command,
            cwd=self.path,
            env=ENV,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )

    def _warm_mypy(self):
        """The checkout's cache spares it the libraries; it checks again any module that differs."""
        theirs, ours = ROOT / ".mypy_cache", self.path / ".mypy_cache"
        if theirs.exists() and not ours.exists():
            shutil.copytree(theirs, ours, ignore=shutil.ignore_patterns("workload"))

    def ok(self, *arguments, module="kubewright"):
        done = self.run(*arguments, module=module)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def refused(self, *arguments):
        """The message of a command that must fail without a traceback, and change nothing."""
        before, done = self.files(), self.run(*arguments)
        assert done.returncode and "Traceback" not in done.stderr, done.stdout + done.stderr
        assert self.files() == before
        return done.stderr

    def lint(self):
        self.ok("check", ".", module="ruff")
        self.ok("format", "--check", ".", module="ruff")
        self.ok(module="mypy")

    def files(self):
        paths = (path.relative_to(self.path) for path in self.path.rglob("*") if path.is_file())
        return {
            str(p): (self.path / p).read_bytes()
            for p in paths
            if not any(s.endswith(("_cache", "__")) for s in p.parts)
        }

    def read(self, name):
        return (self.path / name).read_text()

    def write(self, name, content):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_bytes(
            content if isinstance(content, bytes) else textwrap.dedent(content).encode()
        )

    def edit(self, name, old, new):
        assert old in self.read(name)
        self.write(name, self.read(name).replace(old, new))

    def register(self, entries=CACHE):
        self.write("PROJECT", self.read("PROJECT") + textwrap.dedent(entries).lstrip("\n"))

    def entries(self):
        return load_documents(read_text(self.path / "PROJECT"), "PROJECT")[0].value["resources"]

    def objects(self, pattern):
        return [obj for path in sorted(self.path.glob(pattern)) for obj in read_objects(path)]


@contextmanager
def dev(folder, state, *flags):
    """`kubewright dev` once it is ready, and a function that gives its output so far."""
    log = state.with_suffix(".log")
    command = [sys.executable, "-m", "kubewright", "dev", "--state-dir", state, *flags]
    env = ENV | {"PYTHONUNBUFFERED": "1", "KUBECONFIG": str(state.with_name("users-own"))}
    with log.open("w") as output:
        process = subprocess.Popen(
            command, cwd=folder.path, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        eventually(lambda: "\nready" in log.read_text() or process.poll() is not None, 120, "dev is ready")
        assert process.poll() is None, log.read_text()
        yield process, log.read_text
    finally:
        process.kill()
        process.wait()
        print(log.read_text())
