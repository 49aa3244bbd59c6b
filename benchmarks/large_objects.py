"""Whether each shipped webhook's time grows in step with the object. It needs no cluster.

Run it alone with `python -m benchmarks.run large-objects`.
"""

import gc
import time
from pathlib import Path
from typing import Any

import orjson

from benchmarks.large_cases import CASES, Case, many_subnets
from kubewright import Json, Webhook
from kubewright.testing import admit
from kubewright.testing.memory import project_at

LIMIT = 15
"""For ten times the object. Linear work gives 10, sorting about 13, and quadratic work up to 100."""
_RUNS = 5
_OPERATIONS = ("create", "update", "delete")


def shipped_webhooks() -> dict[str, type[Webhook[Any]]]:
    """By the name of the kind."""
    return {hook.kind.name: hook.webhook for hook in project_at(Path(__file__).parents[1]).hooks}


def require_every_webhook() -> None:
    missing = shipped_webhooks().keys() - {build(1).obj["kind"] for build, _ in CASES}
    if missing:
        raise SystemExit(f"benchmarks/large_cases.py has no case for {', '.join(sorted(missing))}")


async def cpu_seconds(case: Case, operation: str) -> float:
    """Of one defaulting and validation, which must admit the object."""
    webhook = shipped_webhooks()[case.obj["kind"]]
    obj: Json | None = None if operation == "delete" else case.obj
    old = None if operation == "create" else case.old
    # A full collection costs as much as everything else in this process, and would hit runs at random.
    gc.disable()
    try:
        started = time.process_time()
        result = await admit(webhook, obj, old=old, given=case.given)
        seconds = time.process_time() - started
    finally:
        gc.enable()
    if not result.allowed:
        raise SystemExit(f"{webhook.__name__} refused to {operation} its case: {result.message[:500]}")
    return seconds


async def _least_seconds(cases: list[Case], operation: str) -> list[float]:
    """The cases take turns, so that a busy spell on the machine slows all alike."""
    runs = [[await cpu_seconds(case, operation) for case in cases] for _ in range(_RUNS)]
    return [min(times) for times in zip(*runs, strict=True)]


async def measure() -> dict[str, float]:
    worst = 0.0
    print(f"{'KIND':21}{'CASE':19}{'KiB':>6}" + "".join(f"{name.upper():>17}" for name in _OPERATIONS))
    for build, size in CASES:
        large, larger = build(size), build(size * 10)
        row = f"{large.obj['kind']:21}{build.__name__:19}{len(orjson.dumps(larger.obj)) // 1024:6}"
        for operation in _OPERATIONS:
            before, after = await _least_seconds([large, larger], operation)
            worst = max(worst, after / before)
            row += f"{after * 1000:8.0f} ms x{after / before:4.1f}"
        print(row, flush=True)
    (subnets,) = await _least_seconds([many_subnets(4000)], "create")
    return {"webhook_growth": worst, "netconfig_4000_subnets_s": subnets}


def fail_if_slow(figures: dict[str, float]) -> None:
    if figures.get("webhook_growth", 0) > LIMIT:
        raise SystemExit(
            f"a webhook took {figures['webhook_growth']} times as long over ten times the object"
        )
    if figures.get("netconfig_4000_subnets_s", 0) >= 1:
        raise SystemExit("a NetConfig of 4,000 subnets took over a second to review")
