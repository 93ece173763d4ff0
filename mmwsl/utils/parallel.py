"""Parallel `map` over processes or threads, with a bounded number of pending results.

The pools are those of `concurrent.futures`. `joblib.Parallel` is unsuitable here: it dispatches a
task whenever one completes, so results accumulate without limit when the consumer is slower.
"""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

import cv2
import joblib

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_THREADS = 8  # Each thread may hold a decoded 24-megapixel image.
_THREAD_LIMIT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def count_usable_cores() -> int:
    """Count the CPU cores that this process may use.

    Returns:
        The number of logical cores, limited by the CPU affinity and the cgroup quota.
    """
    return joblib.cpu_count()


def map_in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Apply a function to each item on a pool of at most 8 threads.

    Args:
        function: A thread-safe function of one item.
        items: The inputs. They are consumed lazily, at most one per thread ahead of the caller.

    Yields:
        The results, in the order of `items`.
    """
    thread_count = min(count_usable_cores(), _MAX_THREADS)
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(thread_count) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > thread_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def map_in_processes(
    function: Callable[[Item], Result], items: Iterable[Item], worker_count: int
) -> Iterator[list[Result]]:
    """Apply a function to each item on a pool of single-threaded worker processes.

    Workers ignore SIGINT, which the parent handles, and exit if the parent is killed.

    Args:
        function: A picklable function of one item.
        items: The inputs. They are consumed lazily, at most two per worker ahead of the caller.
        worker_count: The number of processes. With 1 or less, `function` runs in this process.

    Yields:
        Batches of the results that have completed since the previous batch, in any order.

    Raises:
        concurrent.futures.BrokenExecutor: If a worker terminates abruptly.
    """
    if worker_count <= 1:
        yield from ([function(item)] for item in items)
        return
    remaining = iter(items)
    running: set[Future[Result]] = set()
    # A forked child can deadlock on a lock held by one of its parent's thread pools.
    context = multiprocessing.get_context("spawn")
    with _limit_child_threads(), ProcessPoolExecutor(worker_count, context, _init_worker) as pool:
        while True:
            # Two tasks per worker keep the workers busy, bound memory and let Ctrl-C exit quickly.
            free_slots = 2 * worker_count - len(running)
            running |= {pool.submit(function, item) for item in islice(remaining, free_slots)}
            if not running:
                return
            completed, running = wait(running, return_when=FIRST_COMPLETED)
            yield [future.result() for future in completed]


@contextmanager
def _limit_child_threads() -> Iterator[None]:
    """Set the thread limits in the parent, as libraries load before a worker's initializer runs."""
    unset_names = [name for name in _THREAD_LIMIT_VARIABLES if name not in os.environ]
    os.environ.update(dict.fromkeys(unset_names, "1"))
    try:
        yield
    finally:
        for name in unset_names:
            del os.environ[name]


def _init_worker() -> None:
    cv2.setNumThreads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent shuts the pool down.
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """Exit when the parent does: an orphaned worker would block on the task queue forever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
