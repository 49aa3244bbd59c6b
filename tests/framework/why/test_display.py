"""What `why` does with a small terminal, an output that fails, and an object with many children."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from rich.text import Text

from kubewright.cli.why import session
from kubewright.cli.why.display import fitted
from tests.framework.widgets import CONFIG_MAP, controller, widget


def test_a_low_terminal_keeps_a_line_of_every_section():
    heights = {"": 3, "Children": 15, "Passes": 10, "Next": 1, "Note": 2}
    sections = [(name, [Text(f"{name} {n}") for n in range(height)]) for name, height in heights.items()]
    shown = {name: [line.plain for line in lines] for name, lines in fitted(sections, 14)}
    assert sum(map(len, shown.values())) == 14
    assert shown["Passes"] == ["Passes 0", "Passes 1", "Passes 2", "..."]
    assert shown["Next"] == ["Next 0"] and len(shown[""]) == 3


@pytest.mark.commands
@pytest.mark.parametrize("output", ["text", "json"])
def test_an_output_that_is_closed_or_full(kube, why, output):
    kube.create(widget())
    command = [sys.executable, "-m", "kubewright", "why", "widget/w", "-o", output, *why.flags]
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as closed:
        done = subprocess.run([*command, "-w"], stdout=closed, stderr=subprocess.PIPE, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    if Path("/dev/full").exists():
        with Path("/dev/full").open("w") as full:
            done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
        assert (done.returncode, done.stderr) == (1, "cannot write the report: No space left on device\n")


@pytest.mark.long
def test_a_watch_pauses_for_longer_the_more_it_has_asked(start_manager, kube, why, monkeypatch):
    @controller(owns=(CONFIG_MAP,))
    async def many(obj, ctx):
        for number in range(obj.spec.size):
            await ctx.apply(CONFIG_MAP.new(f"{obj.name}-{number}"))

    async def pause(objects, obj, seconds):
        pauses.append(seconds)
        raise KeyboardInterrupt

    pauses = []
    kube.create(widget("small", size=3))
    kube.create(widget("big", size=100))
    start_manager(many).settle()
    monkeypatch.setattr(session, "_pause", pause)
    for name in ("small", "big"):
        why.text(f"widget/{name}", "--watch")
    assert pauses[0] <= 1 and pauses[1] >= 4
