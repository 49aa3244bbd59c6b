"""Steps and parts: the blocks into which an author divides a pass."""

import re
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import replace

from kubewright.controller.calls import time_limit
from kubewright.controller.children.apply import Children
from kubewright.controller.marks import AGAIN
from kubewright.controller.outcome import Outcome, Waiting, outcomes_of, severity
from kubewright.controller.record import PassRecord
from kubewright.controller.spans import block_span, show_outcome
from kubewright.guard import Seconds, guarded, text_of

PART: ContextVar[str] = ContextVar("part", default="")
"""The part that the present task is in. A child that is applied now belongs to it."""


class Blocks:
    """The methods of `Context` for steps and parts. How each block ends goes into the pass's record."""

    _record: PassRecord
    _children: Children

    @contextmanager
    def step(self, condition: str, done: str = "") -> Iterator[None]:
        """A block whose result is a condition: True with the message `done`, or False with the cause."""
        self._check_in_use()
        record = self._record
        with block_span("step", condition) as span:
            record.open_blocks.append(("step", condition))
            try:
                with guarded():
                    yield
            except Exception as error:
                record.steps[condition] = outcome = Outcome.of(error, record.redactor)
                show_outcome(span, outcome, record)
                raise
            finally:
                record.open_blocks.remove(("step", condition))
            outcome = Outcome(message=text_of(done))
            record.steps.setdefault(condition, outcome)
            show_outcome(span, outcome, record)

    @asynccontextmanager
    async def part(self, name: str, *, timeout: Seconds | None = None) -> AsyncIterator[None]:
        """A block that waits, fails and is pruned on its own, while the pass goes on after it.

        To switch a part off, enter it and apply nothing. Parts may run in concurrent tasks.
        """
        _check_part_name(name)
        self._check_in_use()
        _check_is_listed(name, self._children.only_parts)
        record = self._record
        record.entered_parts[name] = record.entered_parts.get(name, 0) + 1
        is_plain = record.entered_parts[name] == 1 and not PART.get()
        token = PART.set(name if is_plain else name + AGAIN)
        with block_span("part", name) as span:
            record.open_blocks.append(("part", name))
            try:
                with guarded():
                    async with time_limit(timeout, name):
                        yield
            except Exception as error:
                outcomes = outcomes_of(error, record.redactor)
                record.parts[name] = max(record.parts.get(name, outcomes[0]), outcomes[0], key=severity)
                shown = record.redactor.scrub(name)
                record.part_problems += [
                    replace(each, message=f"{shown}: {each.message}") for each in outcomes
                ]
                show_outcome(span, outcomes[0], record)
            else:
                outcome = Outcome()
                record.parts.setdefault(name, outcome)
                show_outcome(span, outcome, record)
            finally:
                record.open_blocks.remove(("part", name))
                PART.reset(token)

    def only_parts(self, *names: str) -> None:
        """Name all the parts that the object has. Any other's children are pruned, however the pass ends.

        Without this, a part that is no longer entered keeps its children until a pass is complete.
        """
        self._check_in_use()
        for name in names:
            _check_part_name(name)
        for name in self._record.entered_parts:
            _check_is_listed(name, names)
        self._children.only_parts = set(names)

    def after(self, *parts: str) -> None:
        """Wait unless these parts have run to their end in this pass."""
        entered = self._record.parts
        pending = [name for name in parts if not (name in entered and entered[name].done)]
        if pending:
            raise Waiting(f"waiting for {', '.join(pending)}")

    def _check_in_use(self) -> None:
        if self._record.ended:
            raise RuntimeError(
                "this ctx belongs to a pass that has ended: await each task that uses it before the pass "
                "returns, as with asyncio.TaskGroup, and use ctx.requeue_after for later work"
            )


def _check_part_name(name: str) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[\w.:-]+", name):
        raise ValueError(f"part name {name!r} may hold only letters, digits and _.:-")


def _check_is_listed(part: str, only_parts: Collection[str] | None) -> None:
    if only_parts is not None and part not in only_parts:
        raise ValueError(f"the pass enters the part {part!r}, so ctx.only_parts must name it")
