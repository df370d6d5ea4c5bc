"""Running tasks: on the active `distributed.Client`, and otherwise on Dask's threads."""

import sys
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, Any

import dask.config
import dask.local
import dask.threaded
from dask.base import get_scheduler
from dask.system import CPU_COUNT
from dask.task_spec import DataNode, GraphNode, Task

if TYPE_CHECKING:
    from distributed import Client

# Tasks by key; a value may also be a future of a task that has been submitted.
Graph = Mapping[Any, Any]

SAMPLE_COPIES = 8  # that the work on a sample may hold at once
_TASKS_PER_THREAD = 16  # in one submission: enough to stay busy, few enough to spare the scheduler
_WORKER_BASELINE = 400 << 20  # imports, compiled kernels and one task
_SMALL_BYTES = 32 << 20  # which any worker can spare
_SPARE_SHARE = 0.4  # of the memory beyond that, which cached blocks may fill


def active_client() -> "Client | None":
    """The client that Dask itself would use. Without one, `distributed` is never imported."""
    if "distributed" not in sys.modules:
        return None
    client: Client | None = getattr(get_scheduler(), "__self__", None)
    return client


def on_driver() -> AbstractContextManager[Any]:
    """Run the work inside on this process's threads, even if a client is active."""
    # Left to choose a scheduler, or given its name, Dask imports `distributed` to look for a client.
    return dask.config.set(scheduler=dask.threaded.get)


def threads() -> int:
    """How many tasks can run at once."""
    if client := active_client():
        return max(sum(client.nthreads().values()), 1)
    return int(dask.config.get("num_workers", None) or CPU_COUNT)


def _memory_limits() -> list[tuple[int, int]]:
    """Each worker's bytes and threads."""
    from distributed.system import MEMORY_LIMIT

    if client := active_client():
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        return [(worker["memory_limit"] or MEMORY_LIMIT, worker["nthreads"]) for worker in workers]
    return [(MEMORY_LIMIT, threads())]


def fits_in_memory(size: int) -> bool:
    """Whether `size` bytes can stay in the workers' memory between passes."""
    return size < _SMALL_BYTES or size < sum(spare_memory(limit) for limit, _ in _memory_limits())


@contextmanager
def working_on(sample: int) -> Iterator[None]:
    """For work on a `sample` of so many bytes that the driver holds: it stays here if it might kill a worker."""
    needed = SAMPLE_COPIES * sample
    if (
        needed < _SMALL_BYTES
        or not active_client()
        or all(beyond_baseline(limit) >= needed * count for limit, count in _memory_limits())
    ):
        yield
        return
    with on_driver(), dask.config.set(num_workers=1):
        yield


def spare_memory(limit: int) -> float:
    """The bytes that cached blocks may fill on a worker with this `limit`."""
    return _SPARE_SHARE * beyond_baseline(limit)


def beyond_baseline(limit: int) -> int:
    """What a worker with this `limit` has left after its imports and one task on a block."""
    return max(limit - _WORKER_BASELINE, 0)


def _keyed(tasks: Iterable[Task]) -> list[Task]:
    name = uuid.uuid4().hex
    return [
        Task((f"{getattr(task.func, '__name__', 'task').strip('_')}-{name}", index), task.func, *task.args)
        for index, task in enumerate(tasks)
    ]


def _with_ancestors(tasks: Sequence[Task], graph: Graph) -> dict[Any, Any]:
    needed: dict[Any, Any] = {task.key: task for task in tasks}
    pending: list[Any] = list(tasks)
    while pending:
        node = pending.pop()
        for key in node.dependencies if isinstance(node, GraphNode) else ():
            if key not in needed and key in graph:
                needed[key] = graph[key]
                pending.append(graph[key])
    return needed


def _submit(client: "Client", tasks: Sequence[Task], graph: Graph) -> list[Any]:
    with warnings.catch_warnings():
        # An in-memory cohort goes in the graph on purpose: scattered data would die with its worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        return list(client.get(_with_ancestors(tasks, graph), [task.key for task in tasks], sync=False))


@cache
def _blas(_scipy_loaded: bool) -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    """Dask owns the cores, and BLAS's idle threads would spin on them."""
    # SciPy brings a BLAS of its own, which an older controller would not know.
    return _blas("scipy.linalg" in sys.modules).limit(limits=1)  # type: ignore[no-any-return]


def _on_threads(tasks: Sequence[Task], graph: Graph) -> Sequence[Any]:
    keys = [task.key for task in tasks]
    with one_blas_thread():
        get = dask.local.get_sync if len(tasks) == 1 or threads() == 1 else dask.threaded.get
        results: Sequence[Any] = get(_with_ancestors(tasks, graph), keys)
    return results


def stream(tasks: Iterable[Task], graph: Graph, window: int = _TASKS_PER_THREAD) -> Iterator[Any]:
    """The results of `tasks`, in order, with only a `window` of them for each thread submitted at a time."""
    client, remaining = active_client(), iter(tasks)
    running: deque[Any] = deque()
    for first in remaining:  # asked anew for each wave, since a cluster may grow
        wave = _keyed([first, *islice(remaining, window * threads() - 1)])
        if client is None:
            yield from _on_threads(wave, graph)
            continue
        running.extend(_submit(client, wave, graph))
        # The next wave is submitted before this one ends, so that no worker idles between them.
        yield from _gathered(client, running, keep=len(wave))
    if client:
        yield from _gathered(client, running, keep=0)


def _gathered(client: "Client", running: deque[Any], keep: int) -> Iterator[Any]:
    while len(running) > keep:
        ready = [running.popleft()]
        ready[0].exception()  # waits; one round trip then fetches all that have finished
        while len(running) > keep and running[0].done():
            ready.append(running.popleft())
        yield from client.gather(ready)


def hold(tasks: Iterable[Task], graph: Graph) -> Graph:
    """Start `tasks` and keep their results where they ran, for as long as the returned graph lives."""
    return hold_and_report(tasks, graph, ())[0]


def hold_and_report(
    tasks: Iterable[Task], graph: Graph, reports: Iterable[Callable[[Any], Any]]
) -> tuple[Graph, Sequence[Any]]:
    """As `hold`, and in the same submission what each of `reports` makes of its task's result."""
    keyed = _keyed(tasks)
    if client := active_client():
        asked = _keyed(Task(None, report, task.ref()) for task, report in zip(keyed, reports, strict=False))
        futures = _submit(client, keyed + asked, graph)
        return {future.key: future for future in futures[: len(keyed)]}, client.gather(futures[len(keyed) :])
    results = _on_threads(keyed, graph)
    held = {task.key: DataNode(task.key, result) for task, result in zip(keyed, results, strict=True)}
    return held, [report(result) for result, report in zip(results, reports, strict=False)]
