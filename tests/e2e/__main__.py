"""Builds the images, then runs pytest inside new network, mount and process namespaces.

Whatever happens in there, the kernel removes every process, mount, interface and firewall rule when
pytest ends. Only cgroups outlive it, and are removed here.
"""

import contextlib
import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

from kubewright.local.binaries import cache_folder, fetch_kubernetes
from tests.e2e.images import images_for
from tests.e2e.node import CNI_PLUGINS, MOUNT_POINTS, coredns
from tests.framework.shipping.helm import helm_program

NEEDS = """\
The real-pod tests start a node of their own. That needs Linux, root, and these Debian packages:
  buildah containerd runc containernetworking-plugins iproute2 iptables
Lacking here: {}.
Or use a throw-away cluster of your own (images are still made with apt-get, dpkg-deb and buildah):
  E2E_KUBECONFIG=FILE E2E_LOAD_IMAGE="kind load image-archive" make test-e2e"""


def lacking():
    programs = ("buildah", "containerd", "ctr", "runc", "ip", "iptables", "unshare", "apt-get", "dpkg-deb")
    missing = [name for name in programs if not shutil.which(name)]
    return ["root"] * (os.geteuid() != 0) + missing + ["CNI plugins"] * (not CNI_PLUGINS.exists())


def container_cgroups():
    return {path for top in Path("/sys/fs/cgroup").glob("**/k8s.io") for path in top.glob("**")}


def main(arguments):
    own_cluster = os.environ.get("E2E_KUBECONFIG")
    if not own_cluster and lacking():
        sys.exit(NEEDS.format(", ".join(lacking())))
    if cache_folder().is_relative_to(
        "/tmp"
    ):  # images hold conda packages at that path, and pods mount over it
        os.environ["KUBEWRIGHT_CACHE"] = "/var/tmp/kubewright"
    fetch_kubernetes()
    named = [Path(word.partition("::")[0]) for word in arguments if word.startswith("tests/e2e/test_")]
    pytest = [sys.executable, "-m", "pytest", *([] if named else ["tests/e2e"]), *arguments]
    with (cache_folder() / "e2e.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for image in images_for(named or Path(__file__).parent.glob("test_*.py")):
            image.build()
        for major in (3, 4):
            helm_program(major)
        if own_cluster:
            return subprocess.call(pytest)
        coredns()
        cgroups, made = container_cgroups(), [path for path in MOUNT_POINTS if not path.exists()]
        isolated = ["unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]
        try:
            for path in made:
                path.mkdir()
            # The shell stays as process 1, to reap what containerd's shims leave.
            return subprocess.call([*isolated, "sh", "-c", 'E2E_ISOLATED=1 "$@"; exit $?', "sh", *pytest])
        finally:
            for path in [*sorted(container_cgroups() - cgroups, reverse=True), *made]:
                with contextlib.suppress(OSError):
                    path.rmdir()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
