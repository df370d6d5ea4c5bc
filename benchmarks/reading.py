"""Reading speed against ktch and pandas, and the memory and time of large imports.

python -m benchmarks.reading [SPECIMENS_READ] [SPECIMENS_IMPORTED]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from ktch.io import read_tps

import infoshape_dask as isd
from benchmarks.timing import header, race, row, watched
from infoshape_dask.io.writers import long_rows

LANDMARKS, STEP = 21, 10_000
IMPORT = "import sys; from infoshape_dask.cohorts.importing import import_landmarks as i; i(*sys.argv[1:])"
READ_CSV = "import sys, pandas; pandas.read_csv(sys.argv[1], header=[0, 1, 2], index_col=0)"


def write_files(folder, count):
    """A TPS file as tpsDig writes it, and a long table with one column of labels."""
    tps, table, rng = folder / f"{count}.tps", folder / f"{count}.csv", np.random.default_rng(0)
    record = f"LM={LANDMARKS}\n" + "%.5f %.5f\n" * LANDMARKS + "IMAGE=%s.jpg\nID=%d\nSCALE=0.00125\n"
    names = [str(number + 1) for number in range(LANDMARKS)]
    with tps.open("w") as records, table.open("wb") as rows:
        for start in range(0, count, STEP):
            numbers = range(start, min(start + STEP, count))
            points = rng.uniform(1, 4000, (len(numbers), LANDMARKS, 2)).round(3)
            ids = np.array([f"wing_{number:07}" for number in numbers], object)
            for values, name, number in zip(points.reshape(len(ids), -1).tolist(), ids, numbers, strict=True):
                records.write(record % (*values, name, number))
            columns = {"specimen": ids, "sex": rng.choice(["f", "m"], len(ids))}
            rows.write(long_rows(points, columns, names, ",", header=not start))
    return tps, table


def reading(folder, count):
    tps, table = write_files(folder, count)
    header(f"{count:,} specimens", "ours (s)", "peer", "peer (s)", "peer / ours")
    peers = [
        (tps, "ktch.io.read_tps", lambda: read_tps(tps)),
        (table, "pandas.read_csv", lambda: pd.read_csv(table)),
        (table, "pandas.read_csv, Arrow engine", lambda: pd.read_csv(table, engine="pyarrow")),
    ]
    for path, name, peer in peers:
        (ours, theirs), (cohort, _) = race(lambda path=path: isd.read_landmarks(path), peer, rounds=5)
        assert cohort["coordinates"].shape == (count, LANDMARKS, 2)
        row("TPS" if path == tps else "long CSV", ours, name, theirs, theirs / ours)


def keypoints(folder, frames, points=12):
    """DeepLabCut's predictions, with all their digits, and one point that is seldom found."""
    path, rng = folder / "predictions.csv", np.random.default_rng(0)
    levels = [["net"], [f"part{number}" for number in range(points)], ["x", "y", "likelihood"]]
    columns = pd.MultiIndex.from_product(levels, names=["scorer", "bodyparts", "coords"])
    values = rng.uniform([1, 1, 0.59], [900, 900, 1], (STEP, points, 3)).astype("float32").astype(float)
    values[:, -1, 2] -= 0.3
    lines = pd.DataFrame(values.reshape(STEP, -1), columns=columns).to_csv().splitlines(keepends=True)
    cells = [line.partition(",")[2] for line in lines[3:]]
    with path.open("w") as file:
        file.writelines(lines[:3])
        file.writelines(f"{frame},{cells[frame % STEP]}" for frame in range(frames))
    header(f"{frames:,} frames, {path.stat().st_size / 1e6:.0f} MB", "seconds", "CPU seconds", "peak (MB)")
    for name, code in ("import", IMPORT), ("pandas.read_csv", READ_CSV):
        before = sum(os.times()[2:4])
        process = subprocess.Popen([sys.executable, "-c", code, path, folder / "frames.zarr"])
        with watched(process.pid) as usage:
            assert process.wait() == 0
        row(name, usage.seconds, sum(os.times()[2:4]) - before, usage.peak / 1e6)
    assert isd.load(folder / "frames.zarr")["coordinates"].shape == (frames, points - 1, 2)
    path.unlink()


def importing(folder, most):
    header("import", "specimens", "file (MB)", "seconds", "peak (MB)")
    for count in (most // 4, most // 2, most):
        for path in write_files(folder, count):
            with tempfile.TemporaryDirectory(dir=folder) as output:
                process = subprocess.Popen([sys.executable, "-c", IMPORT, path, f"{output}/cohort.zarr"])
                with watched(process.pid) as usage:
                    assert process.wait() == 0
                assert isd.load(f"{output}/cohort.zarr").sizes["specimen"] == count
            row(path.suffix, f"{count:,}", path.stat().st_size / 1e6, usage.seconds, usage.peak / 1e6)
            path.unlink()


if __name__ == "__main__":
    read, imported = [*map(int, sys.argv[1:]), *(100_000, 1_000_000)[len(sys.argv) - 1 :]]
    with tempfile.TemporaryDirectory() as scratch:
        reading(Path(scratch), read)
        keypoints(Path(scratch), imported)
        importing(Path(scratch), imported)
