"""Finding two landmarks that were digitised in each other's place.

A swap of neighbours hardly changes the Procrustes distance, so specimens are judged by their Mahalanobis distance.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.analyses.preparation.steps.mirrors import hands, majority_hand
from infoshape_dask.analyses.preparation.steps.modes import ShapeModel
from infoshape_dask.geometry import superimposition
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.metrics.base import Shapes
from infoshape_dask.geometry.reordering import crossed

FEWEST_SPECIMENS, FEWEST_LANDMARKS = 5, 4
_CENTRAL = 0.9  # the share of the sample that the model is fitted to
_CUT = 0.8  # undoing a real swap cuts the distance to under this share
_ALL_PAIRS = 8  # up to this many landmarks, every pair is tried
_GROSS = 3.0  # times the usual distance, from which a swap may have turned the specimen
_MOST_CROSSED = 1000  # landmarks, up to which it pays to try every pair for a crossing
_MODEL_VALUES, _FEWEST_MODES = 1 << 20, 8  # coordinates in the model, which goes to every task
_ANCHORS = 9
_SHORTLIST = 4  # landmarks, by each of two measures


@dataclass(frozen=True)
class SwapFinder:
    model: ShapeModel
    usual: float  # the median specimen's distance under it

    @classmethod
    def of(cls, sample: Array) -> Self:
        """From complete specimens as they lie, some of which may be faulty."""
        sample = sample[:: -(-len(sample) // max(_MODEL_VALUES // sample[0].size, _FEWEST_MODES))]
        mean = majority_hand(sample)
        shapes = _superimposed(sample, mean)
        remoteness = np.linalg.norm(shapes - mean, axis=(1, 2))
        for _ in range(3):
            model = ShapeModel.of(shapes[np.argsort(remoteness)[: int(_CENTRAL * len(shapes))]])
            remoteness = model.remoteness(shapes)
        return cls(model, float(np.median(remoteness)))

    def find(self, shapes: Shapes) -> NDArray[np.int32]:
        """For each specimen the two landmarks (n, 2), or -1."""
        swaps = np.full((len(shapes), 2), -1, np.int32)
        fits = _superimposed(shapes.coordinates, self.model.mean)
        remoteness = self.model.remoteness(fits)
        # No swap makes a specimen much more usual than the median one, which spares nearly all of them the trials.
        suspects = np.flatnonzero(_CUT * remoteness > self.usual)
        if len(self.model.mean) <= _MOST_CROSSED:
            suspects = suspects[self._crossed(fits[suspects]) | (remoteness[suspects] > _GROSS * self.usual)]
        if not len(suspects):
            return swaps
        fits, least, rows = fits[suspects], _CUT * remoteness[suspects], np.arange(len(suspects))[:, None]
        for pairs in self._candidates(fits):
            trial = fits.copy()
            trial[rows, pairs] = fits[rows, pairs[:, ::-1]]
            after = self.model.remoteness(_superimposed(trial, self.model.mean))
            better = after < least
            swaps[suspects[better]], least[better] = np.sort(pairs[better]), after[better]
        return swaps

    def _crossed(self, fits: Array) -> NDArray[np.bool_]:
        """Whether any two landmarks lie the other way round than in the mean."""
        mean = self.model.mean
        return crossed(fits, superimposition.fit(fits, mean), mean, np.zeros(len(mean)), np.zeros(len(fits)))

    def _candidates(self, fits: Array) -> list[NDArray[np.intp]]:
        """Pairs among the landmarks that strain the model most, and among those at the oddest distances from others.

        The second kind survive a swap so gross that the superimposition turns or mirrors the specimen.
        """
        mean, modes = self.model.mean, self.model.modes
        if len(mean) <= _ALL_PAIRS:
            return [np.tile(pair, (len(fits), 1)) for pair in combinations(range(len(mean)), 2)]
        stiffness = np.maximum(mean.shape[1] - np.square(modes).sum(axis=(0, 2)), 1e-9)
        strain = np.square(self.model.strain(fits - mean)).sum(axis=2) / stiffness
        oddness = np.median(np.abs(_spans(fits) - _spans(mean[None])), axis=0)
        ranked = [np.argsort(-measure) for measure in (strain, oddness)]
        return [worst[:, pair] for worst in ranked for pair in combinations(range(_SHORTLIST), 2)]


def _spans(shapes: Array) -> Array:
    """The distances (anchors, n, K) of all landmarks from a few evenly numbered ones."""
    anchors = np.linspace(0, shapes.shape[1] - 1, _ANCHORS).astype(int)
    return np.stack([np.linalg.norm(shapes - shapes[:, [anchor]], axis=2) for anchor in anchors])


def _superimposed(coordinates: Array, mean: Array) -> Array:
    """At unit size, which a swap does not change."""
    products = superimposition.products(coordinates, mean)
    return superimposition.at_unit_size(coordinates, products.fit(hands(products.cosines()) < 0))
