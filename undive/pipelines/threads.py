"""Stages of work on threads, in order and with bounded memory. The heavy calls in them all release the GIL."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import repeat, takewhile
from typing import TypeVar

import torch

T = TypeVar("T")
U = TypeVar("U")


@contextmanager
def single_threaded_torch() -> Iterator[int]:
    """torch's pool spins after each small operation, on cores that other stages need. Yields how many it had."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield threads
    finally:
        torch.set_num_threads(threads)


def mapped(function: Callable[[T], U], items: Iterable[T], workers: int, depth: int) -> Generator[U, None, None]:
    """`map`, running up to `depth` items ahead of its reader."""
    pool, pending = ThreadPoolExecutor(workers), deque[Future[U]]()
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
