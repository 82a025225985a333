"""Runs a kernel with one thread held on each core.

Left to itself, the scheduler often wakes two threads on one core, and a short launch takes double.
"""

import os
import time
from array import array
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from snugmap.run.devices import Kernels, cores


def _pin(worker: int) -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[worker]])


@cache
def _threads() -> list[ThreadPoolExecutor]:
    return [ThreadPoolExecutor(1, initializer=_pin, initargs=(n,)) for n in range(cores())]


def launch_pinned(kernels: Kernels, buffers: Sequence[Any], repeats: int, own_time: bool) -> float:
    """The seconds by the clock; or the busiest thread's `own_time`, which omits other programs'."""
    threads = _threads()

    def share(worker: int) -> float:
        place, start = array("q", [worker, len(threads), repeats]), time.thread_time()
        kernels.launch("snugmap_share", [*buffers, place], 1)
        return time.thread_time() - start

    start = time.perf_counter()
    shares = [thread.submit(share, worker) for worker, thread in enumerate(threads)]
    busiest = max(each.result() for each in shares)
    return busiest if own_time else time.perf_counter() - start
