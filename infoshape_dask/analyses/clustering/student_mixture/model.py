"""The fitted joint model: what it says of a specimen, and how it is stored."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any, ClassVar, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.analyses.clustering.base import Labeller, Verdict
from infoshape_dask.analyses.clustering.student_mixture.calibration import tempered
from infoshape_dask.analyses.clustering.student_mixture.groups import StudentMixture
from infoshape_dask.analyses.clustering.student_mixture.size import SizeAxis
from infoshape_dask.analyses.clustering.student_mixture.space import Space
from infoshape_dask.engine import columns
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.shape_blocks import rows_of
from infoshape_dask.geometry.arrays import Array

PROBABILITY = schema.Variable("probability", ("specimen", "cluster"), "the probability of each membership")

ORIGIN = schema.Variable("origin", ("landmark", "axis"), "the shape whose scores are zero")
MODES = schema.Variable("damping_modes", ("landmark", "mode"), "smooth deformations, scaled by their damping")
AXES = schema.Variable("component_axes", ("component", "landmark", "axis"), "axes of the damped shapes")
LEFTOVER = schema.Variable("leftover_variance", (), "the mean variance along the other axes")
MEANS = schema.Variable("centre_scores", ("cluster", "component"), "the centres along those axes")
WITHIN = schema.Variable("within", ("component", "other_component"), "the scores' covariance within groups")
SHARES = schema.Variable("prior", ("cluster",), "each group's probability before a specimen is seen")
RIDGE = schema.Variable("ridge", (), "what shrinkage added to each variance")
CUT = schema.Variable("atypical_distance", (), "the distance that few held-out specimens exceed")
TEMPERATURE = schema.Variable("temperature", (), "what divides the log-probabilities, to calibrate them")
SIZE_AXIS = schema.Variable(
    "size_axis", ("size_term",), f"size as the last score: {', '.join(SizeAxis._fields)}"
)
_STORED = (ORIGIN, MODES, AXES, LEFTOVER, MEANS, WITHIN, SHARES, RIDGE)

_MOST_HELD = 1 << 23  # values of a table over specimens, beyond which it stays lazy


@dataclass(frozen=True)
class Model:
    """Groups in a space."""

    space: Space
    groups: StudentMixture
    temperature: float = 1.0

    @classmethod
    def restored(cls, stored: Mapping[Any, Any]) -> Self:
        """From a result or a checkpoint."""
        origin, modes, axes, leftover, means, within, shares, ridge = (
            np.asarray(stored[variable.name]) for variable in _STORED
        )
        size = SizeAxis(*np.asarray(stored[SIZE_AXIS.name]).tolist()) if SIZE_AXIS.name in stored else None
        return cls(
            Space(origin, modes, axes, float(leftover), size),
            StudentMixture(means, within, shares, float(ridge)),
            float(stored.get(TEMPERATURE.name, 1.0)),
        )

    def variables(self) -> dict[str, xr.Variable]:
        space, groups = self.space, self.groups
        return (
            ORIGIN(space.origin)
            | MODES(space.modes)
            | AXES(space.axes)
            | LEFTOVER(space.leftover)
            | MEANS(groups.means)
            | WITHIN(groups.covariance)
            | SHARES(groups.shares)
            | RIDGE(groups.ridge)
            | TEMPERATURE(self.temperature)
            | (SIZE_AXIS(np.array(space.size, float)) if space.size else {})
        )

    def judge(self, shapes: Array, sizes: Array | None = None) -> Verdict:
        """For aligned `shapes` (n, K, d)."""
        scores, omitted = self.space.project(shapes, sizes)
        squares = self.groups.squares(scores)
        probabilities = self.groups.memberships(squares)
        labels = probabilities.argmax(axis=1)
        # What the scores omit is as far from every centre, yet may be all that is odd about a specimen.
        own = squares[np.arange(len(labels)), labels] + omitted / (self.space.leftover + self.groups.ridge)
        return Verdict(
            np.where(np.isnan(own), schema.LEFT_OUT, labels).astype(np.int32),
            np.sqrt(own).astype(np.float32),
            tempered(probabilities, self.temperature).astype(np.float32),
        )

    def _judge_block(self, block: tuple[Array, ...]) -> dict[str, NDArray[Any]]:
        return self.judge(*block)._asdict()

    def judge_all(self, cohort: xr.Dataset) -> Verdict:
        """For a cohort in the model's frame. In a large job the answers stay with the workers."""
        verdicts, rows = self.space.blocks(cohort).map(self._judge_block), rows_of(cohort)
        count, groups = cohort.sizes["specimen"], len(self.groups.means)
        whole = columns.room(count) or count * groups <= _MOST_HELD
        with self.space.carried():
            held = columns.kept(
                verdicts if whole else verdicts.map(_without_probabilities), rows, count, "assigning"
            )
        if whole:
            return Verdict(**held)
        return Verdict(**held, probabilities=table(cohort, verdicts.map(itemgetter("probabilities")), groups))


def _without_probabilities(verdict: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    return {name: values for name, values in verdict.items() if name != "probabilities"}


class StudentLabeller(Labeller):
    """An analysis whose result stores a `Model`."""

    gives_probabilities: ClassVar[bool] = True

    @classmethod
    def assign(cls, model: xr.Dataset, cohort: xr.Dataset) -> Verdict:
        return Model.restored(model).judge_all(cohort)

    @classmethod
    def atypical_cut(cls, model: xr.Dataset) -> float:
        return float(model[CUT.name])


def table(cohort: xr.Dataset, blocks: Blocks[NDArray[np.float32]], width: int) -> Any:
    """Blocks of values for each specimen as one array, which is lazy if it is large."""
    shape = cohort.sizes["specimen"], width
    if shape[0] * width <= _MOST_HELD and not columns.room(shape[0]):
        return np.concatenate(list(blocks))
    return blocks.to_dask(rows_of(cohort), shape, np.float32)


def with_probability(result: xr.Dataset) -> dict[str, xr.DataArray]:
    """A result's columns for the table of specimens: the label, and its probability if there is one."""
    found = {"": result[schema.LABEL.name]}
    if PROBABILITY.name in result:
        greatest = columns.derived(partial(np.max, axis=1), np.float32, result[PROBABILITY.name].data)
        found["probability"] = xr.DataArray(greatest, dims="specimen")
    return found
