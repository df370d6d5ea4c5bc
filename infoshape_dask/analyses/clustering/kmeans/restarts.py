"""Independent K-means runs on a sample, each inside one task."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.analyses.clustering.kmeans.assignment import Geometry, Members, Rule
from infoshape_dask.analyses.clustering.kmeans.lloyd import Labelled, Lloyd, OneBlock, too_few_shapes
from infoshape_dask.analyses.clustering.kmeans.nearest import Assignment, unmeasured
from infoshape_dask.engine.tiles import tiles_along
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.metrics.base import Shapes
from infoshape_dask.geometry.seeding import spread_seeds
from infoshape_dask.geometry.tallies import Labels


class Restart(NamedTuple):
    objective: float
    labels: Labels
    run: Lloyd


@dataclass(frozen=True)
class Restarts:
    geometry: Geometry
    random: bool  # start from a random partition, as De Sanctis and Gattone (2020) do
    max_iter: int
    settled: float
    seed: int

    def one(self, job: tuple[Members, int]) -> Restart:
        members, number = job
        generator = np.random.default_rng([self.seed, number])
        rule: Rule = partial(_shuffled, self.geometry.clusters, generator)
        if not self.random:
            rule = self.geometry.nearest(_kmeans_plus_plus(self.geometry, members, generator))
        cohort = OneBlock(self.geometry, members)
        run = Lloyd(cohort.relabel(rule), [])
        while not run.stopped:
            run.iterate(cohort, self.geometry, self.max_iter, self.settled)
        assert run.centres is not None
        assert cohort.assignment is not None
        own = cohort.assignment
        distances = own.distances
        if self.geometry.type2:
            distances = type1_distances((members, own), self.geometry, run.centres)
        score = objective(self.geometry, distances, members.fitted & (own.labels >= 0))
        return Restart(score if run.total.counts.all() else math.inf, own.labels, run)


def type1_distances(block: Labelled, geometry: Geometry, centres: Shapes) -> NDArray[np.float32]:
    """Each specimen's distance to its centre under the cohort's variances; Type 2's own reward wide clusters."""
    members, (labels, *_) = block
    features = geometry.metric.features(Shapes(centres.coordinates))
    tiles = tiles_along(geometry.metric, features, members.features)
    return np.concatenate(
        [tile.distances[labels[tile.columns.specimens], np.arange(len(tile.columns))] for tile in tiles]
    )


def objective(geometry: Geometry, distances: NDArray[np.float32], counted: NDArray[np.bool_]) -> float:
    """The sum of Type 1 distances to the centres; ordinary K-means squares them."""
    terms = np.square(distances) if geometry.metric.squared_objective else distances
    return float(np.where(counted, terms, 0).sum(dtype=float))


def _shuffled(clusters: int, generator: np.random.Generator, members: Members, _: Assignment) -> Assignment:
    return unmeasured(generator.permutation(len(members.fitted)) % clusters)


def _kmeans_plus_plus(geometry: Geometry, members: Members, generator: np.random.Generator) -> Shapes:
    features = geometry.metric.features(members.shapes) if geometry.prunes else members.features

    def squares(rows: NDArray[np.intp]) -> Array:
        distances = geometry.metric.tile(features.take(rows), features)[0]
        return np.square(distances, out=distances)

    seeds = spread_seeds(squares, len(members.fitted), geometry.clusters, generator)
    if len(set(seeds)) < geometry.clusters:
        raise too_few_shapes(geometry.clusters)
    return members.shapes.take(seeds)
