"""A scaffolded project's image, built by a colleague from a clone."""

import os
import shutil
import sys
import tempfile

from kubewright.local.binaries import cache_folder
from tests.e2e.images.build import run
from tests.e2e.images.buildah import BuiltImage
from tests.framework.cli.folder import Folder
from tests.framework.cli.repository import commit_all
from tests.kinds.whisk.servers.pods import debian
from tests.support import ROOT

CLONE = cache_folder() / "colleague" / "shop"


def registry_program():
    return debian("docker-registry", "docker-registry")


def _clone():
    registry_program()  # fetched now, since the node has no network
    shutil.rmtree(CLONE, ignore_errors=True)
    with tempfile.TemporaryDirectory() as folder:
        author = Folder(folder)
        author.ok("init", "--domain", "example.com", "--project-name", "shop")
        author.register()
        author.ok("sync")
        # A package that nothing lists, with a data file. The manager does not start without them.
        author.write(
            "lib/words.py", "from pathlib import Path\n\nPath(__file__).with_name('word').read_text()\n"
        )
        author.write("lib/word", "hello")
        author.edit("controllers/cache/cache.py", "from apis", "import lib.words\nfrom apis")
        author.edit("pyproject.toml", '"kubewright @', '"kubewright[otel] @')
        commit_all(folder)
        run("git", "clone", folder, CLONE)
    for name in (".env", "lib/.env", "state/kubeconfig", "tls.key"):
        Folder(CLONE).write(name, "secret")
    run("chmod", "-R", "go-rwx", CLONE)  # as under `umask 077`
    pinned = {"PIP_CONSTRAINT": str(ROOT / "constraints.txt"), "PIP_COMPILE": "0"}
    run("make", "venv", f"PYTHON={sys.executable}", cwd=CLONE, env=os.environ | pinned)
    return CLONE


SHOP = BuiltImage("shop", _clone)
