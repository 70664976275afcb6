"""Stages of work on threads, in order and with bounded memory. The heavy calls in them all release the GIL."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import repeat, takewhile
from typing import TypeVar

import torch

T = TypeVar("T")
U = TypeVar("U")
CONFINING = threading.Lock()

if hasattr(os, "register_at_fork"):  # a child would wait for ever on a lock that another thread held
    os.register_at_fork(before=CONFINING.acquire, after_in_parent=CONFINING.release, after_in_child=CONFINING.release)


def confine_torch() -> int:
    """Give torch one thread, for the calling thread alone. Returns how many it had."""
    with CONFINING:
        threads = torch.get_num_threads()
        if threads == 1:
            return threads
        torch.set_num_threads(1)
        # Threads that have yet to use torch take the number that was set last, and keep it for good.
        other = threading.Thread(target=torch.set_num_threads, args=[threads])
        other.start()
        other.join()
    return threads


@contextmanager
def single_threaded_torch() -> Iterator[int]:
    """torch's pool spins after each small operation, on cores that other stages need. Yields how many it had."""
    threads = confine_torch()
    try:
        yield threads
    finally:
        if threads > 1:
            torch.set_num_threads(threads)


def worker_pool(workers: int) -> ThreadPoolExecutor:
    """Threads on each of which torch takes one core."""
    return ThreadPoolExecutor(workers, initializer=confine_torch)


def mapped(function: Callable[[T], U], items: Iterable[T], workers: int, depth: int) -> Generator[U, None, None]:
    """`map`, running up to `depth` items ahead of its reader."""
    pool, pending = worker_pool(workers), deque[Future[U]]()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > depth:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def ahead(items: Generator[T, None, None], depth: int) -> Generator[T, None, None]:
    """The same items, made on a thread of their own."""
    with closing(items), closing(mapped(lambda _: next(items, None), repeat(None), 1, depth)) as made:
        yield from takewhile(lambda item: item is not None, made)
