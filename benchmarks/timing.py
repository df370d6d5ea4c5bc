"""How every benchmark is timed and printed."""

import threading
import time
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import psutil


def race(*runners, rounds=3, warm=True, before=lambda: None):
    """Each runner's best time and last result. They take turns, so that drift hits all alike."""
    times, results = [float("inf")] * len(runners), [None] * len(runners)
    for turn in range(-warm, rounds):
        for index, runner in enumerate(runners):
            results[index] = None
            before()
            start = time.perf_counter()
            results[index] = runner()
            if turn >= 0:
                times[index] = min(times[index], time.perf_counter() - start)
    return times, results


@contextmanager
def watched(pid=None):
    """Yields an object whose `seconds` and `peak` (resident bytes, children included) are set at the end."""
    usage, done, parent = SimpleNamespace(peak=0, seconds=0.0), threading.Event(), psutil.Process(pid)

    def sample():
        while not done.wait(0.05):
            with suppress(psutil.Error):
                family = [parent, *parent.children(recursive=True)]
                usage.peak = max(usage.peak, sum(member.memory_info().rss for member in family))

    sampler, start = threading.Thread(target=sample), time.perf_counter()
    sampler.start()
    try:
        yield usage
    finally:
        usage.seconds = time.perf_counter() - start
        done.set()
        sampler.join()


def row(*cells):
    """Print one row of a Markdown table."""
    texts = [
        (f"{cell:,.0f}" if cell >= 100 else f"{cell:.3g}") if isinstance(cell, float) else cell
        for cell in cells
    ]
    print("|", " | ".join(map(str, texts)), "|", flush=True)


def header(*cells):
    """Start a Markdown table."""
    print()
    row(*cells)
    print("|" + "---|" * len(cells))
