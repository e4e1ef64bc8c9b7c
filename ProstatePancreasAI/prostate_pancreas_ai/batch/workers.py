"""Run one function over many cases: here, in worker processes, or on a Dask cluster."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, TypeVar

from ..core.errors import InputError, needs_extra

Result = TypeVar("Result")
Outcomes = Iterator[tuple[int, Result | None]]
"""Each item's index and result. The result is None where its worker died."""
WORKER_DIED = "Its worker process died, perhaps for lack of memory. Run it again."


def _end_with(parent: int) -> None:
    """A worker would otherwise wait for ever once its parent has been killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


def _in_processes(work: Callable[[Any], Result], items: Sequence[Any], jobs: int) -> Outcomes[Result]:
    """One pool for each worker, because a crash breaks a whole pool and should cost only its own case."""
    from loky import BrokenProcessPool, ProcessPoolExecutor, cpu_count

    threads = os.environ.get("OMP_NUM_THREADS") or str(max(1, cpu_count() // jobs))

    def new_worker() -> Any:
        return ProcessPoolExecutor(
            1,
            initializer=_end_with,
            initargs=(os.getpid(),),
            env={"OMP_NUM_THREADS": threads, "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": threads},
        )

    waiting = deque(enumerate(items))
    idle = [new_worker() for _ in range(min(jobs, len(items)))]
    running: dict[Future, tuple[int, Any]] = {}
    try:
        while waiting or running:
            while waiting and idle:
                index, item = waiting.popleft()
                worker = idle.pop()
                running[worker.submit(work, item)] = index, worker
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                index, worker = running.pop(future)
                try:
                    outcome = future.result()
                except BrokenProcessPool:
                    outcome = None
                    worker = new_worker()
                idle.append(worker)
                yield index, outcome
    finally:
        for worker in idle:
            worker.shutdown()
        for _, worker in running.values():
            worker.shutdown(kill_workers=True)


def _on_cluster(work: Callable[[Any], Result], items: Sequence[Any], scheduler: str) -> Outcomes[Result]:
    with needs_extra("dask", "A scheduler"):
        from distributed import Client, KilledWorker, as_completed
    try:
        client = Client(scheduler, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler}. Start it, or check the address.") from error
    with client:
        futures = {future: index for index, future in enumerate(client.map(work, list(items), pure=False))}
        for future in as_completed(futures, loop=client.loop):
            try:
                yield futures[future], future.result()
            except KilledWorker:
                yield futures[future], None


def run_all(
    work: Callable[[Any], Result], items: Sequence[Any], jobs: int = 1, scheduler: str | None = None
) -> Outcomes[Result]:
    """Yield (index, outcome) as the items finish. `work` handles its own errors."""
    if jobs < 1:
        raise InputError(f"The number of jobs is {jobs}. Give 1 or more.")
    if scheduler:
        return _on_cluster(work, items, scheduler)
    return _in_processes(work, items, jobs) if jobs > 1 else enumerate(map(work, items))
