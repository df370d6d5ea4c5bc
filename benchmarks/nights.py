"""What 1% more specimens cost: `python -m benchmarks.nights [SPECIMENS [FILES]]`."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import infoshape_dask as isd
from benchmarks.timing import header, row
from infoshape_dask.cohorts.importing import import_landmarks
from infoshape_dask.io.location import Location


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def shapes(count, seed):
    return np.random.default_rng(seed).normal(np.arange(42).reshape(21, 2) ** 2 % 17, 0.1, (count, 21, 2))


def appending(folder, specimens):
    store = Location(folder / "cohort.zarr")
    for seed, count in enumerate([specimens, *[specimens // 100] * 3]):
        np.save(file := folder / f"batch{seed}.npy", shapes(count, seed))
        before = store.files()
        seconds = timed(lambda: import_landmarks(file, store, append=seed > 0))  # noqa: B023
        after = store.files()
        written = sum(size for _, (size, _) in after.items() - before.items())
        share = written / sum(size for size, _ in after.values())
        row(
            f"{'append' if seed else 'import'} {count:,} specimens",
            seconds,
            f"{share:.1%} of the store written",
        )


def nights(folder, files):
    (folder / "in").mkdir()
    job = {"input": folder / "in", "output": folder / "out/{date}"}
    for name, numbers in (
        ("the first", range(files)),
        ("an unchanged", ()),
        ("a 1% larger", range(-files // 100, 0)),
    ):
        for number in numbers:
            points = "".join(f"{x:.3f} {y:.3f}\n" for x, y in shapes(1, number % (1 << 31))[0])
            (folder / f"in/{number}.tps").write_text(f"LM=21\n{points}ID=wing{number}\n")
        row(f"{name} night of {files:,} files", timed(lambda: isd.run(job)), "")


if __name__ == "__main__":
    specimens, files = [*map(int, sys.argv[1:]), *(1_000_000, 10_000)[len(sys.argv) - 1 :]]
    header("work", "seconds", "")
    with tempfile.TemporaryDirectory() as scratch:
        appending(Path(scratch), specimens)
        nights(Path(scratch), files)
