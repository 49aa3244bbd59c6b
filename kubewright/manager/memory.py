"""Gives back the memory that a burst of work has left free, as Go's runtime does.

glibc keeps freed pages that lie below one in use, so each list would otherwise raise the process's size.
"""

import asyncio
import ctypes
import gc
import time

_CALM, _WORTHWHILE = 0.05, 0.25  # CPU seconds: in the last second, and since the last time


async def scavenge() -> None:
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # only glibc has it
    scavenged = 0.0
    while True:
        before = time.process_time()
        await asyncio.sleep(1)
        now = time.process_time()
        if now - before < _CALM and now - scavenged > _WORTHWHILE:
            gc.collect(1)  # a full collection would walk the whole cache
            if trim:
                trim(0)
            scavenged = now
