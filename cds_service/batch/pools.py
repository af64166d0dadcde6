"""Python's `map`, spread over processes or a Dask cluster: in order, and in flat memory."""

import gc
import math
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache, partial
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeAlias

from scoring.errors import InputError

Map: TypeAlias = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

CPU_LIMIT = Path("/sys/fs/cgroup/cpu.max")
DASK_TIMEOUT_SECONDS = 10
TASKS_AHEAD_PER_WORKER = 3


def usable_cores() -> int:
    """Count the cores that this process may use, within any CPU limit of its container."""
    if sys.platform != "linux":
        return os.cpu_count() or 1
    cores = len(os.sched_getaffinity(0))
    with suppress(OSError, ValueError):  # there is no such file, or the quota is "max"
        quota, period = map(int, CPU_LIMIT.read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


@contextmanager
def local_map(processes: int) -> Iterator[Map]:
    """Each worker has a pipe of its own, which closes if the worker dies.

    Those of `ProcessPoolExecutor` share one, and it hangs if one is killed while it answers.
    """
    if processes == 1:
        yield map
        return
    # A forked worker need not import everything again, but only Linux can fork safely.
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    gc.freeze()  # or each worker's garbage collector would touch, and so copy, all that it inherits
    idle: SimpleQueue[Connection] = SimpleQueue()
    with ThreadPoolExecutor(processes) as threads, ExitStack() as workers:
        for _ in range(processes):
            ours, theirs = context.Pipe()
            worker = context.Process(target=_work, args=(theirs, os.getpid()), daemon=True)
            worker.start()
            theirs.close()
            workers.callback(worker.join)
            workers.callback(worker.kill)
            idle.put(ours)
        yield partial(_map, partial(threads.submit, partial(_ask_worker, idle)), processes)


@contextmanager
def dask_map(address: str) -> Iterator[Map]:
    try:
        from distributed import Client, KilledWorker

        client = Client(address, timeout=DASK_TIMEOUT_SECONDS)
    except ModuleNotFoundError:
        raise InputError("--dask needs Dask: install icu-risk with its `cluster` extra") from None
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=DASK_TIMEOUT_SECONDS)
            submit = partial(client.get_executor(pure=False).submit, _call)
            yield partial(_map, submit, sum(client.nthreads().values()))
        except (KilledWorker, CancelledError, TimeoutError, ImportError) as error:
            cause = f"{type(error).__name__}: {' '.join(str(error).split())}"
            raise ChildProcessError(f"the cluster has no worker that can go on ({cause})") from None


def _map(
    submit: Callable[[bytes, Any], Future[Any]],
    workers: int,
    function: Callable[[Any], Any],
    items: Iterable[Any],
) -> Iterator[Any]:
    """`Executor.map` would read every item at once, and unpickle the function for each."""
    pickled = pickle.dumps(function)
    running: deque[Future[Any]] = deque()
    for item in items:
        running.append(submit(pickled, item))
        if len(running) > TASKS_AHEAD_PER_WORKER * workers:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


_unpickled = lru_cache(maxsize=2)(pickle.loads)


def _call(pickled_function: bytes, item: object) -> object:
    return _unpickled(pickled_function)(item)


def _ask_worker(idle: SimpleQueue[Connection], pickled_function: bytes, item: object) -> object:
    pipe = idle.get()
    try:
        pipe.send((pickled_function, item))
        result = pipe.recv()
    except (EOFError, OSError):
        raise ChildProcessError("a worker was killed, perhaps for lack of memory") from None
    finally:
        idle.put(pipe)
    if isinstance(result, Exception):
        raise result
    return result


def _work(pipe: Connection, parent: int) -> None:
    os.environ["OMP_NUM_THREADS"] = "1"  # torch would otherwise take every core in each worker
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    while True:
        task = pipe.recv()
        try:
            pipe.send(_call(*task))
        except Exception as error:
            pipe.send(error)


def _exit_with(parent: int) -> None:
    """End this worker when its parent is gone. One that was killed cannot say so itself."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)
