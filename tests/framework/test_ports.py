import subprocess
import sys

from kubewright.testing import free_port

DRAW = "from kubewright.testing import free_port; print(*(free_port() for _ in range(500)))"


def test_no_port_is_given_to_two_processes():
    ours = {free_port() for _ in range(500)}
    theirs = set(map(int, subprocess.check_output([sys.executable, "-c", DRAW]).split()))
    assert (len(ours), len(theirs), ours & theirs) == (500, 500, set())
