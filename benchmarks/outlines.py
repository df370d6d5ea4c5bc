"""Outlines, masks and point sets beside their peers. Usage: python -m benchmarks.outlines [NAME ...]

`accuracy` and `agreement` need INFOSHAPE_DATA. `million` takes a number of cells from label images to a report.
"""

import logging
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import infoshape_dask as isd
from benchmarks.timing import header, row, watched
from infoshape_dask.geometry import point_sets
from infoshape_dask.geometry.superimposition import unit
from infoshape_dask.io.formats.masks import traced
from infoshape_dask.io.inputs import FileOptions, Origin
from tests.outlines import blobs, correlation, drawn, label_image, pair_distances, scrambled, shuffled

OUTLINES = ("bottles", "olive_stones", "drawn_hearts", "molar_outlines", "osteosarcoma_cells")
SETS = {
    "crocodile_crania": 1,
    "steinmanella_shells": 1,
    "hominoid_endocasts": 0.7,
    "toothed_whale_cochleae": 0.7,
}


def cpu_seconds(work, rounds=3):
    """The least processor time of some rounds, on all threads together, and the result."""
    times = []
    for _ in range(rounds):
        start, result = time.process_time(), work()
        times.append(time.process_time() - start)
    return min(times), result


def data(folder, name):
    return Path(os.environ["INFOSHAPE_DATA"]) / folder / f"{name}.csv"


def outlines():
    from pyefd import elliptic_fourier_descriptors

    curves = scrambled(blobs(2000)) * 50
    ours, _ = cpu_seconds(lambda: isd.align(isd.from_outlines(curves)))
    header("100,000 outlines of 90 to 200 points", "ours, s", "pyefd, s", "ratio")
    for order in (10, 20):  # its default, and nearer the 31 harmonics that 64 points hold
        theirs, _ = cpu_seconds(
            lambda k=order: [elliptic_fourier_descriptors(c, k, True) for c in curves[:4000]]
        )
        row(f"{order} harmonics", ours, 25 * theirs, 25 * theirs / ours)


def masks():
    from skimage.measure import find_contours, regionprops

    def peer(image):
        return [
            (item.area, item.centroid, find_contours(np.pad(item.image, 1), 0.5))
            for item in regionprops(image)
        ]

    header("pixels across", "ours with resampling, µs an object", "scikit-image", "ratio")
    for across, count in (12, 3000), (24, 3000), (40, 2000), (200, 100), (1000, 4):
        image = label_image(([drawn(c, across) for c in blobs(4)] * count)[:count], int(count**0.5))
        ours, _ = cpu_seconds(lambda image=image: traced(Origin("", FileOptions()), image))
        theirs, _ = cpu_seconds(lambda image=image: peer(image))
        row(across, ours / count * 1e6, theirs / count * 1e6, theirs / ours)


def sets(*counts):
    """pycpd cannot find a pose, so it is given each set already turned, and the cohort's true mean as its template."""
    from pycpd import DeformableRegistration

    isd.align(
        isd.from_point_sets(shuffled(np.random.default_rng(0).normal(size=(4, 20, 3))))
    )  # loads the kernels
    header("points", "ours, ms a set", "error", "pycpd", "ms a set", "error", "ratio")
    for count in map(int, counts or (128, 256, 512)):
        generator = np.random.default_rng(0)
        ball = generator.normal(size=(4000, 3))
        ball /= np.linalg.norm(ball, axis=1, keepdims=True)
        mean = point_sets.standard(
            point_sets.thinned(ball * [1.4, 1, 0.7] + 0.3 * ball[:, [1, 2, 0]] ** 2, count)
        )[0]
        waves = np.sin(mean @ generator.normal(size=(3, 6)) + generator.normal(size=6))
        true = mean + waves @ generator.normal(0, 0.03, (400, 6, 3))
        given = shuffled(true + generator.normal(0, 0.005, true.shape))
        ours, found = cpu_seconds(
            lambda given=given, k=count: isd.align(isd.from_point_sets(given, points=k)), 1
        )
        expected = pair_distances(isd.from_array(true[:12]))

        def error(shapes, expected=expected):
            return float(np.median(np.abs(pair_distances(isd.from_array(unit(shapes))) / expected - 1)))

        for settings in (
            {},
            {"max_iterations": 8},
            {"beta": 1, "tolerance": 1e-4},
            {"low_rank": True, "num_eig": 40},
        ):
            posed = true[:12] + generator.normal(0, 0.005, true[:12].shape)
            peers = [DeformableRegistration(X=shape, Y=mean, **settings) for shape in posed]
            theirs, fits = cpu_seconds(lambda peers=peers: [peer.register()[0] for peer in peers], 1)
            ours_too = (ours / 0.4, error(found.coordinates.values[:12]))
            row(
                count,
                *ours_too,
                settings or "defaults",
                theirs / 0.012,
                error(np.array(fits)),
                theirs / 12 / (ours / 400),
            )


def fourier(curves):
    """The coefficients of ktch and of pyefd, normalised, with 20 harmonics."""
    from ktch.harmonic import EllipticFourierAnalysis
    from pyefd import elliptic_fourier_descriptors

    closed = [np.vstack([curve, curve[:1]]) for curve in curves]
    distinct = [curve[np.r_[True, np.diff(curve, axis=0).any(axis=1)]] for curve in closed]
    return (
        np.asarray(EllipticFourierAnalysis(n_harmonics=20).fit_transform([curve[:-1] for curve in distinct])),
        np.array([elliptic_fourier_descriptors(curve, 20, True).ravel() for curve in distinct]),
    )


def accuracy():
    from sklearn.cluster import KMeans
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.metrics import adjusted_rand_score
    from sklearn.model_selection import StratifiedKFold, cross_val_score

    names = ("classify", "ktch", "pyefd", "cluster", "K-means, ktch", "K-means, pyefd", "change", "masks")
    header("cohort", *names)
    rows, folds = [], StratifiedKFold(10, shuffle=True, random_state=0)
    for name in OUTLINES:
        specimens = pd.read_csv(data("outlines", name)).groupby("specimen", sort=False)
        curves = [rows[["x", "y"]].to_numpy(float) for _, rows in specimens]
        labels, plain = specimens["label"].first().to_numpy(object), isd.align(isd.from_outlines(curves))
        closed, count = plain.attrs["outline"] == "closed", len(set(labels))
        mixed = scrambled(curves, closed=closed)
        cohort, peers = isd.align(isd.from_outlines(mixed)).assign(kind=("specimen", labels)), fourier(curves)
        model = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")
        scores = [float(isd.classify(cohort, "kind")["accuracy"])]
        scores += [cross_val_score(model, x, labels, cv=folds).mean() for x in peers]
        found = [isd.cluster(cohort, count)["label"].values]
        found += [KMeans(count, n_init=10, random_state=0).fit_predict(x) for x in peers]
        scores += [adjusted_rand_score(labels, each) for each in found]
        before, after = pair_distances(plain, "fisher-rao"), pair_distances(cohort, "fisher-rao")
        scores += [
            np.median(np.abs(after - before) / (before + 1e-12)),
            as_masks(mixed, cohort) if closed else np.nan,
        ]
        rows.append(scores)
        row(name, *map(float, scores))
    row("mean", *map(float, np.nanmean(rows, axis=0)))


def as_masks(curves, cohort):
    with tempfile.TemporaryDirectory() as folder:
        for at, curve in enumerate(curves):
            Image.fromarray(drawn(curve, 200)).save(f"{folder}/{at}.png")
        found = isd.read_landmarks(folder)
    # Where a thin arm breaks off in a drawing, the largest piece stands for it.
    largest = (
        found[["image", "area"]]
        .to_pandas()
        .reset_index(drop=True)
        .groupby("image", sort=False)["area"]
        .idxmax()
    )
    return correlation(found.isel(specimen=largest.to_numpy()), cohort)


def agreement():
    header("cohort", "points kept", "correlation", "flagged", "without those")
    for name, share in SETS.items():
        true = isd.read_landmarks(data("more_cohorts", name))
        true, scores = isd.align(true, order="keep").dropna("specimen", subset=["coordinates"]), []
        for seed in range(3):
            found = isd.align(isd.from_point_sets(shuffled(true.coordinates.values, seed, share)))
            good = {"specimen": ~found.bad_fit.values}
            scores.append(
                [correlation(found, true), found.bad_fit.mean(), correlation(found[good], true[good])]
            )
        row(name, share, *map(float, np.mean(scores, axis=0)))


def million(count=1_000_000):
    forms = [(0.25, 0.05, 0, 0), (0, 0.2, 0, 0), (0.05, 0, 0, 0.15)]
    curves = [curve for seed, form in enumerate(forms) for curve in blobs(2000, seed, 0.02, form)]
    generator = np.random.default_rng(0)
    cells = [drawn(curve, generator.uniform(20, 40)) for curve in scrambled(curves)]
    with tempfile.TemporaryDirectory() as folder:
        (images := Path(folder, "masks")).mkdir()
        for at in range(int(count) // 1000):
            chosen = [cells[index] for index in generator.choice(len(cells), 1000)]
            Image.fromarray(label_image(chosen, 32)).save(images / f"{at}.png", compress_level=3)
        flags = ["--cluster", "local", "--workers", "2", "--memory", "1GB", "-o", f"{folder}/out"]
        with watched() as usage:
            subprocess.run([sys.executable, "-m", "infoshape_dask", "cluster", images, *flags], check=True)
        header("cells", "seconds", "peak MB, all processes")
        row(count, usage.seconds, usage.peak / 2**20)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for name in sys.argv[1:] or ("outlines", "masks", "sets", "accuracy", "agreement"):
        name, *arguments = name.split("=")
        globals()[name](*arguments)
