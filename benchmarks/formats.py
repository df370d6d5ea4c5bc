"""Every landmark reader, on few, many and wide specimens. Usage: python -m benchmarks.formats [FORMAT ...]

The files come from the tests' writers, so this runs in the tests' environment.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

import infoshape_dask as isd
from benchmarks.timing import header, race, row
from tests.io import samples

EXTENTS = [(200, 8), (10_000, 21), (10, 20_000)]
_SHEET_COLUMNS = 16_384


def _morphologika(x, ids, _):
    sizes = "[individuals]\n{}\n[landmarks]\n{}\n[dimensions]\n{}\n".format(*x.shape)
    return sizes + "\n".join(["[names]", *ids, "[rawpoints]", *map(samples.lines, x)])


def _sheet(x, ids, _):
    table = (samples.wide_table if x[0].size < _SHEET_COLUMNS else samples.long_table)(x, ids)
    return samples.binary(lambda file: table.to_excel(file, index=False))


# By file name: the axes, and the content for shapes, their ids and the landmarks' names.
COHORTS = {
    "wings.tps": (2, lambda x, ids, _: samples.tps(x, ids)),
    "skulls.nts": (3, lambda x, ids, _: samples.nts(x, ids)),
    "morphologika.txt": (3, _morphologika),
    "dlib.xml": (2, lambda x, ids, _: samples.dlib(x, ids)),
    "array.npy": (3, lambda x, *_: samples.binary(lambda file: np.save(file, x))),
    "array.rds": (
        2,
        lambda x, ids, _: samples.rds(samples.r_value(x.transpose(1, 2, 0), dimnames=(None, None, ids))),
    ),
    "long.csv": (2, lambda x, ids, _: samples.csv(samples.long_table(x, ids))),
    "wide.csv": (2, lambda x, ids, _: samples.csv(samples.wide_table(x, ids))),
    "viewbox.csv": (3, lambda x, ids, names: samples.csv(samples.viewbox(x, ids, names))),
    "wide.parquet": (2, lambda x, ids, _: samples.binary(samples.wide_table(x, ids).to_parquet)),
    "sheet.xlsx": (2, _sheet),
    "deeplabcut.csv": (2, lambda x, _, names: samples.csv(samples.deeplabcut(x, names=names), index=True)),
    "sleap.csv": (2, lambda x, _, names: samples.csv(samples.sleap(x, 0.9, "a", range(len(x)), names))),
    "coco.json": (
        2,
        lambda x, ids, names: json.dumps(samples.coco(x, 2, range(len(x)), [1] * len(x), ids, names)),
    ),
}
# Likewise, of a folder with a file for each specimen.
SPECIMENS = {
    "slicer.fcsv": (3, lambda shape, _: samples.fcsv(shape, statuses="2" * len(shape))),
    "slicer.mrk.json": (3, lambda shape, _: samples.markups(shape)),
    "meshlab.pp": (3, lambda shape, names: samples.picked(shape, names)),
    "idav.pts": (3, lambda shape, _: samples.idav(shape)),
    "ibug.pts": (2, lambda shape, _: f"version: 1\nn_points: {len(shape)}\n{{\n{samples.lines(shape)}}}\n"),
    "amira.landmarkAscii": (3, lambda shape, _: samples.amira(shape)),
    "checkpoint.ckpt": (3, lambda shape, names: samples.checkpoint(shape, "N" * len(shape), names)),
    "stereomorph.txt": (2, lambda shape, _: samples.stereomorph(shape, range(len(shape)))),
}


def seconds(name, specimens, landmarks):
    dim, write = (COHORTS | SPECIMENS)[name]
    x = np.random.default_rng(0).uniform(1, 90, (specimens, landmarks, dim)).round(3)
    ids, names = [f"wing{at:06}" for at in range(specimens)], [f"point{at}" for at in range(landmarks)]
    if name in COHORTS:
        files = {name: write(x, ids, names)}
    else:
        files = {f"{each}.{name}": write(shape, names) for each, shape in zip(ids, x, strict=True)}
    with tempfile.TemporaryDirectory() as folder:
        for file, content in files.items():
            (Path(folder) / file).write_bytes(content.encode() if isinstance(content, str) else content)
        (best,), (cohort,) = race(lambda: isd.read_landmarks(folder).compute(), rounds=2, warm=False)
    np.testing.assert_array_equal(cohort.coordinates, x)
    return best


if __name__ == "__main__":
    header("seconds", *(f"{specimens:,} × {landmarks:,}" for specimens, landmarks in EXTENTS))
    for chosen in sys.argv[1:] or COHORTS | SPECIMENS:
        row(chosen, *(seconds(chosen, *extent) for extent in EXTENTS))
