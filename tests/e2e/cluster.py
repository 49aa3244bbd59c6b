"""What the real-pod tests do with a cluster, whether it is our node or the user's own."""

import asyncio
import os
import secrets
import shlex
import subprocess
import textwrap
from pathlib import Path

from kubewright import Kind
from kubewright.client.config import load_config
from kubewright.client.credentials import Credentials
from kubewright.local.binaries import kubectl
from kubewright.testing import Kube, eventually
from tests.e2e.images.base import CLIENT, MANAGER
from tests.e2e.images.build import run
from tests.support import ROOT

SYSTEM = "kubewright-system"
DEPLOYMENT = "kubewright-controller-manager"


class Cluster:
    def __init__(self, kubeconfig, folder, load_image, kill_container=None, clients=None):
        self.kubeconfig, self._folder, self._load_image = kubeconfig, folder, load_image
        self.kill_container = kill_container
        self.clients = clients
        """Issues client certificates, on our own node."""
        self._loaded = set()
        credentials = Credentials(config := load_config(str(kubeconfig)))
        asyncio.run(credentials.refresh())
        token = dict(credentials.headers).get("Authorization", "").removeprefix("Bearer ")
        self.kube = Kube(config.server, credentials.tls, token)
        self.system = self.kube.within(SYSTEM)

    def image(self, image):
        """The image's name, once the node has it."""
        if image.name not in self._loaded:
            image.export(archive := Path(self._folder, "image.tar"))
            self._load_image(archive)
            archive.unlink()
            self._loaded.add(image.name)
        return image.tag

    def kubectl(self, *arguments, input=None):
        """Its output; a failure is an AssertionError, which `eventually` retries."""
        flags = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self._folder}/kubectl"]
        return run(kubectl(), *flags, *arguments, input=input, timeout=300)

    def new_namespace(self):
        name = f"test-{secrets.token_hex(4)}"
        self.kube.create(Kind("v1", "Namespace").new(name))
        self.kube.within(name).wait_exists("ServiceAccount", "default")
        return self.kube.within(name)

    def make(self, *targets):
        """Run the project's Makefile against this cluster."""
        command = ["make", "-o", "manifests", "-o", "venv", *targets, f"IMG={MANAGER.tag}"]
        env = os.environ | {"KUBECONFIG": str(self.kubeconfig), "KUBECACHEDIR": f"{self._folder}/kubectl"}
        return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, check=False)

    def deploy(self):
        self.image(MANAGER)
        done = self.make("deploy")
        assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr
        self.await_manager()

    def await_manager(self):
        self.kubectl("rollout", "status", "-n", SYSTEM, f"deployment/{DEPLOYMENT}", "--timeout=180s")
        probe = Kind("memcached.openstack.org/v1beta1", "Memcached").new("probe", spec={})
        eventually(lambda: self.kube.create(probe, dryRun="All"), 60, "the webhooks answer")

    def start_client(self, kube, image=CLIENT, name="client"):
        """A pod in the test's namespace; returns a function that runs Python there and gives its output."""
        container = {"name": name, "image": self.image(image), "command": ["sleep", "infinity"]}
        kube.create(
            Kind("v1", "Pod").new(name, spec={"containers": [container], "terminationGracePeriodSeconds": 0})
        )
        kube.wait("Pod", name, timeout=120)
        command = ["exec", "-i", "-n", kube.namespace, name, "--", "python3", "-"]
        return lambda code: self.kubectl(*command, input=textwrap.dedent(code)).strip()


def load_with_users_command(archive):
    assert os.environ.get("E2E_LOAD_IMAGE"), "set E2E_LOAD_IMAGE, for example to `kind load image-archive`"
    run(*shlex.split(os.environ["E2E_LOAD_IMAGE"]), archive)
