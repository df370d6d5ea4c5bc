"""The cohorts that benchmarks run on."""

import logging
import os
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

import infoshape_dask as isd
from infoshape_dask.jobs.clusters import Execution, connected

logging.getLogger("infoshape_dask").setLevel(logging.ERROR)


class Case(NamedTuple):
    specimens: int
    landmarks: int = 21
    dim: int = 2
    real: str | None = None  # a cohort in INFOSHAPE_DATA, outliers included

    def __str__(self):
        return f"{self.specimens:,} × {self.landmarks} × {self.dim}{f' ({self.real})' if self.real else ''}"

    @property
    def available(self):
        return not self.real or bool(os.environ.get("INFOSHAPE_DATA"))

    def raw(self):
        """In memory. Simulated groups overlap, so that K-means does not settle at once."""
        if not self.real:
            return isd.simulate(
                self.specimens, clusters=8, landmarks=self.landmarks, dim=self.dim, separation=4
            ).compute()
        x = isd.read_landmarks(
            Path(os.environ["INFOSHAPE_DATA"]) / f"cohorts/{self.real}.csv"
        ).coordinates.values
        x = x[np.isfinite(x).all(axis=(1, 2))]
        # A real cohort is too small, so it is drawn from, with a little digitising noise on each draw.
        generator = np.random.default_rng(0)
        x = x[generator.permutation(self.specimens) % len(x)]
        return isd.from_array(
            x + 0.01 * x.std(axis=1).mean(axis=1)[:, None, None] * generator.standard_normal(x.shape)
        )

    def aligned(self):
        return isd.align(self.raw())


def leaves(specimens):
    return Case(specimens, 21, 2, "grapevine_leaves")


def skulls(specimens):
    return Case(specimens, 41, 3, "ape_skulls_3d")


def flat(cohort, dtype=np.float32):
    """Aligned coordinates as the peers take them."""
    return cohort.coordinates.values.reshape(cohort.sizes["specimen"], -1).astype(dtype)


@contextmanager
def worker_processes(count=2, memory=None):
    """The cluster that `cluster: local` starts. Peers run on it too."""
    from distributed import get_client

    with connected(Execution(cluster="local", workers=count, threads=1, memory=memory)):
        yield get_client()
