from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from kubewright import now
from kubewright.model.scalars import fixed_time
from kubewright.testing.clock import Clock

START = datetime(2001, 2, 3, tzinfo=UTC)


def test_every_thread_reads_the_clock_until_its_block_ends():
    with ThreadPoolExecutor(1) as other:
        assert other.submit(now).result() > START
        with Clock(START) as clock:
            clock.advance(60)
            clock.advance(timedelta(hours=1))
            assert other.submit(now).result() == now() == clock.now() == START + timedelta(minutes=61)
        assert other.submit(now).result().year > START.year


def test_the_time_given_to_one_pass_comes_first():
    with Clock(), fixed_time(START):
        assert now() == START


def test_a_time_without_a_zone_is_refused():
    with pytest.raises(ValueError, match="needs a time zone"):
        Clock(datetime(2001, 2, 3))
