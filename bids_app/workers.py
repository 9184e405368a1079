"""Running one job per scan in worker processes, where a worker that dies fails only its job."""

from __future__ import annotations

import os
import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any, TypeVar

import loky

from .resources import Resources

J = TypeVar("J")
R = TypeVar("R")
THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
)


class WorkerKilled:
    """In place of a result."""


def run_each(
    function: Callable[[J], R], jobs: Sequence[J], resources: Resources
) -> Iterator[tuple[J, R | WorkerKilled]]:
    """Results as they come. Each worker is a pool of its own, so that a death names its job."""
    environment = dict.fromkeys(THREAD_LIMITS, str(resources.threads))
    environment |= {"ANTS_RANDOM_SEED": "1", "PYTHONFAULTHANDLER": ""}
    idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
    pools = []

    def start() -> Any:
        pools.append(
            loky.ProcessPoolExecutor(
                1, env=environment, initializer=_follow, initargs=(os.getpid(),)
            )
        )
        return pools[-1]

    def run(job: J) -> R | WorkerKilled:
        pool = idle.get()
        try:
            result: R = pool.submit(function, job).result()
        except loky.process_executor.TerminatedWorkerError:
            pool = start()
            return WorkerKilled()
        finally:
            idle.put(pool)
        return result

    count = min(resources.workers, len(jobs))
    for _ in range(count):
        idle.put(start())
    drivers = ThreadPoolExecutor(max(1, count))
    finished = False
    try:
        futures = {drivers.submit(run, job): job for job in jobs}
        for future in as_completed(futures):
            yield futures[future], future.result()
        finished = True
    finally:
        drivers.shutdown(wait=False, cancel_futures=True)
        for pool in pools:
            pool.shutdown(kill_workers=not finished)


def _follow(parent: int) -> None:
    """End this worker when its parent is killed, or it would go on writing beside the rerun."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
