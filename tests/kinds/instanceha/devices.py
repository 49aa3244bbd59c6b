"""Emulated management controllers, each in a process of its own."""

import sys
from contextlib import contextmanager

import bcrypt
import requests

from kubewright.local.processes import Process
from kubewright.testing import eventually, free_port

DEVICE_PASSWORD = "bmc-pa$$word"
_IPMI = """
import sys
from pyghmi.cmd.fakebmc import FakeBmc
from pyghmi.ipmi.bmc import Bmc
device = FakeBmc.__new__(FakeBmc)  # whose own constructor would listen on every address
Bmc.__init__(device, {"admin": sys.argv[2]}, int(sys.argv[1]), address="::ffff:127.0.0.1")
device.powerstate = "on"
print("listening", flush=True)
device.listen()
"""
# The emulator draws a delay of up to 11 s for each change of power.
_REDFISH = "import random, sushy_tools.emulator.main as m; random.randint = lambda *_: 1; m.main()"


@contextmanager
def ipmi(folder):
    """Gives its entry for fencing.yaml, and a function that gives what it has printed."""
    port = free_port()
    process = Process([sys.executable, "-u", "-c", _IPMI, str(port), DEVICE_PASSWORD], folder / "ipmi.log")
    try:
        eventually(lambda: "listening" in process.tail(), 60)
        yield (
            {
                "agent": "ipmi",
                "ipaddr": "127.0.0.1",
                "ipport": port,
                "login": "admin",
                "passwd": DEVICE_PASSWORD,
            },
            process.tail,
        )
    finally:
        process.stop()


@contextmanager
def redfish(folder, address="127.0.0.1"):
    """Gives its entry for fencing.yaml, and a function that gives its power state."""
    port, hashed = free_port(), bcrypt.hashpw(DEVICE_PASSWORD.encode(), bcrypt.gensalt(4)).decode()
    (folder / "users").write_text(f"admin:{hashed}\n")
    config = {
        "AUTH_FILE": str(folder / "users"),
        "STATE_DIR": str(folder),
        "FAKE_SYSTEMS": [{"uuid": "one", "name": "c0", "power_state": "On", "nics": []}],
    }
    (folder / "sushy.conf").write_text(
        "".join(f"SUSHY_EMULATOR_{key} = {value!r}\n" for key, value in config.items())
    )
    flags = ["--fake", "--config", folder / "sushy.conf", "--interface", address, "--port", str(port)]
    process = Process([sys.executable, "-c", _REDFISH, *flags], folder / "redfish.log")

    def power():
        url = f"http://{address}:{port}/redfish/v1/Systems/one"
        return requests.get(url, auth=("admin", DEVICE_PASSWORD), timeout=30).json()["PowerState"]

    try:
        eventually(power, 90)
        yield (
            {
                "agent": "redfish",
                "ipaddr": address,
                "ipport": port,
                "uuid": "one",
                "login": "admin",
                "passwd": DEVICE_PASSWORD,
            },
            power,
        )
    finally:
        process.stop()
