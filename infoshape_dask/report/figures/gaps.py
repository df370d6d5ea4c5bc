"""Whether clusters are separate groups or slices of one: any method returns clusters either way."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from infoshape_dask.report.drawing.marks import Array, Panel
from infoshape_dask.report.figures.charts import histogram
from infoshape_dask.report.figures.sample import Groups

_FOLDS = 5
_SHRINKAGE = 0.1
_SPECIMENS_PER_COMPONENT = 5
_WINDOW = 0.2  # on each side, of the way from one cluster's median to the other's


@dataclass
class Gap:
    """Two clusters on the axis that best parts them, with each specimen placed by a fit that did not see it."""

    FEWEST: ClassVar[int] = 8  # specimens in each cluster

    pair: tuple[int, int]
    scores: Array  # NaN outside the pair
    between: int  # specimens halfway between the clusters
    within: int  # specimens in an equal stretch at the heart of the thinner cluster

    @classmethod
    def of(cls, scores: Array, groups: Groups, pair: tuple[int, int]) -> Self:
        """From the specimens' principal component `scores`."""
        placed = _discriminant(scores, groups.codes, *pair)
        low, high = (np.median(placed[groups.codes == group]) for group in pair)
        near = [
            int((abs(placed - at) <= _WINDOW * (high - low)).sum()) for at in (low, (low + high) / 2, high)
        ]
        return cls(pair, placed, near[1], min(near[0], near[2]))

    @property
    def is_clear(self) -> bool:
        """Under half as dense, and by more than two standard deviations of such counts."""
        drop = self.within - self.between
        return 2 * self.between < self.within and drop**2 > 4 * (self.within + self.between)

    def panel(self, groups: Groups) -> Panel:
        return histogram(self.scores, "Discriminant score", groups, "Clusters {} and {}".format(*self.pair))


def gaps(scores: Array, groups: Groups, most: int) -> list[Gap]:
    """The gap between each of the `most` largest clusters and its nearest, from principal component `scores`."""
    large = np.flatnonzero(groups.sizes >= Gap.FEWEST)[:most]
    if len(large) < 2:
        return []
    means = np.array([scores[groups.codes == group].mean(axis=0) for group in large])
    apart = np.linalg.norm(means[:, None] - means, axis=2) + np.diag(np.full(len(large), np.inf))
    nearest = np.unique(np.sort(np.column_stack([large, large[apart.argmin(axis=1)]])), axis=0)
    return [Gap.of(scores, groups, (first, second)) for first, second in nearest.tolist()]


def _discriminant(scores: Array, codes: Array, first: int, second: int) -> Array:
    rows = np.concatenate([np.flatnonzero(codes == first), np.flatnonzero(codes == second)])
    side, fold = (codes[rows] == second).astype(int), np.arange(len(rows)) % _FOLDS
    values = scores[rows, : len(rows) // _SPECIMENS_PER_COMPONENT]
    placed = np.full(len(codes), np.nan)
    for held in range(_FOLDS):
        seen = fold != held
        means = np.array([values[seen & (side == each)].mean(axis=0) for each in (0, 1)])
        residuals, step = values[seen] - means[side[seen]], means[1] - means[0]
        scatter = residuals.T @ residuals
        ridge = _SHRINKAGE * np.trace(scatter) / len(scatter) + 1e-9 * (step @ step) or 1.0
        axis = np.linalg.solve(scatter + ridge * np.eye(len(scatter)), step)
        placed[rows[~seen]] = (values[~seen] - means.mean(axis=0)) @ axis / (step @ axis or 1.0)
    return placed
