"""Finding two landmarks that were digitised in each other's place.

A swap of neighbours hardly changes the Procrustes distance, so specimens are judged by their Mahalanobis distance.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.analyses.alignment.mean import placed
from infoshape_dask.analyses.alignment.mirrors import find_mirror_images, handedness
from infoshape_dask.analyses.alignment.modes import ShapeModel
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.geometry.covariance import Array
from infoshape_dask.geometry.metrics.base import Shapes
from infoshape_dask.geometry.superimposition import unit

FEWEST_SPECIMENS, FEWEST_LANDMARKS = 5, 4
_CENTRAL = 0.9  # the share of the sample that the model is fitted to
_CUT = 0.8  # undoing a real swap cuts the distance to under this share
_SHORTLIST = 4  # landmarks, by each of two measures


@dataclass(frozen=True)
class SwapFinder:
    model: ShapeModel
    usual: float  # the median specimen's distance under it

    @classmethod
    def of(cls, sample: Array) -> Self:
        """From complete specimens as they lie, some of which may be faulty."""
        mean = find_mirror_images(Blocks.holding([Shapes(sample)]), sample)[0]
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
        fits, least, rows = fits[suspects], _CUT * remoteness[suspects], np.arange(len(suspects))[:, None]
        for pairs in self._candidates(fits):
            trial = fits.copy()
            trial[rows, pairs] = fits[rows, pairs[:, ::-1]]
            after = self.model.remoteness(_superimposed(trial, self.model.mean))
            better = after < least
            swaps[suspects[better]], least[better] = np.sort(pairs[better]), after[better]
        return swaps

    def _candidates(self, fits: Array) -> list[NDArray[np.intp]]:
        """Pairs among the landmarks that strain the model most, and among those that an affine map fits worst.

        The second kind survive a swap so gross that the superimposition turns or mirrors the specimen.
        """
        mean, modes = self.model.mean, self.model.modes
        stiffness = mean.shape[1] - np.square(modes).sum(axis=(0, 2))
        basis = np.linalg.qr(np.column_stack([np.ones(len(mean)), mean]))[0]
        measures = (
            (self.model.strain(fits - mean), stiffness),
            (fits - basis @ (basis.T @ fits), 1 - np.square(basis).sum(axis=1)),
        )
        candidates = []
        for residuals, leeway in measures:
            worst = np.argsort(-np.square(residuals).sum(axis=2) / np.maximum(leeway, 1e-9))
            candidates += [worst[:, pair] for pair in combinations(range(_SHORTLIST), 2)]
        return candidates


def _superimposed(coordinates: Array, mean: Array) -> Array:
    """At unit size, which a swap does not change."""
    shapes = Shapes(coordinates)
    with np.errstate(all="ignore"):
        return unit(placed(shapes, handedness(shapes, mean) < 0, mean, False).coordinates)
