"""A job with every analysis, on a cohort whose ids, labels and landmark names are hostile."""

import numpy as np
import pytest

import infoshape_dask as isd
from tests.report.pages import HOSTILE, Page


@pytest.fixture(scope="package")
def hostile_cohort():
    """Three groups and four ages, with an incomplete specimen, a mirror image, an outlier and a duplicate."""
    made = isd.simulate(72, landmarks=9).compute()
    coordinates = made["coordinates"].values.copy()
    coordinates[0, 2] = np.nan
    coordinates[1, :, 0] *= -1
    coordinates[2, 0] = coordinates[2].mean(axis=0)
    coordinates[71] = coordinates[68]
    ids = [*HOSTILE, *(f"s{number}" for number in range(len(HOSTILE), 72))]
    cohort = isd.from_array(coordinates, specimens=ids)
    cohort = cohort.assign_coords(landmark=np.array([*HOSTILE, "7", "8", "9"], object))
    kinds = np.array(HOSTILE[:3], object)[made["group"].values]
    return cohort.assign({"<b>kind": ("specimen", kinds), "age": ("specimen", np.arange(72) // 18)})


@pytest.fixture(scope="package")
def everything(hostile_cohort, tmp_path_factory):
    """The results of the job."""
    folder = tmp_path_factory.mktemp("everything")
    store, ends = folder / "<i>cohort.zarr", {"start": HOSTILE[3], "end": HOSTILE[4]}
    isd.save(hostile_cohort, store)
    analyses = {
        "cluster": {"max_clusters": 4},
        "kmeans": {"clusters": 3},
        "hierarchical": {"clusters": 3},
        "kmedoids": {"clusters": 3, "metric": "alpha-divergence"},
        "classify": {"labels": "<b>kind"},
        "distances": {},
        "neighbors": {},
        "pca": {},
        "silhouette": {"labels": "<b>kind"},
        "validate": {"clustering": "kmeans", "labels": "<b>kind", "resamples": 2},
        "compare": {"labels": "<b>kind"},
        "anova": {"formula": "`<b>kind` + factor(age)", "pairwise": "<b>kind", "permutations": 99},
        "allometry": {"by": "<b>kind", "permutations": 99},
        "disparity": {"by": "<b>kind", "permutations": 99},
        "asymmetry": {"individuals": "<b>kind", "permutations": 99},
        "pls": {"landmarks": HOSTILE[:3], "permutations": 99},
        "check": {},
        "geodesic": ends,
        "warp": ends | {"metric": "wasserstein"},
        "bending_energy": {"reference": HOSTILE[3], "metric": "procrustes"},
        "evolve": {"time": "age", "by": "<b>kind", "at": [0, 2, 4]},
        "adjust": {"covariates": ["log(centroid_size)", "<b>kind"]},
        "average": {"by": ["<b>kind", "age"]},
    }
    return isd.run({"input": store, "output": folder / "out", "analyses": analyses})


@pytest.fixture(scope="package")
def page(everything):
    return Page(everything.output.path)
