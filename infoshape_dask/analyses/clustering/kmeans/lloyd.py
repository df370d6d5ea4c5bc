"""Lloyd's iteration, on one block inside a task or on a whole cohort as a graph for each step."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.analyses.clustering.kmeans.assignment import Geometry, Members, Rule, Tally
from infoshape_dask.analyses.clustering.kmeans.nearest import Assignment, unmeasured
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.checkpoints import State
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.metrics.base import Shapes

T = TypeVar("T")
Labelled = tuple[Members, Any]

_FULL_STEPS, _UNSETTLED = 3, 0.05  # the share of labels that move in a run that is not about to end


class Cohort(Protocol):
    """Specimens with their current assignment."""

    def relabel(self, rule: Rule) -> Tally:
        """Apply `rule` to every block, and return the change in the sums."""

    def each(self, function: Callable[[Labelled], T]) -> Iterable[T]: ...


@dataclass
class OneBlock:
    geometry: Geometry
    members: Members
    assignment: Assignment | None = None

    def relabel(self, rule: Rule) -> Tally:
        self.assignment, change = self.geometry.step((self.members, self.assignment), rule)
        return change

    def each(self, function: Callable[[Labelled], T]) -> Iterable[T]:
        return [function((self.members, self.assignment))]


@dataclass
class AllBlocks:
    geometry: Geometry
    members: Blocks[Members]
    assignment: Blocks[Any]

    def relabel(self, rule: Rule) -> Tally:
        return self._advance(self.members.zip(self.assignment).map(self.geometry.step, rule))

    def _advance(self, steps: Blocks[tuple[Assignment, Tally]]) -> Tally:
        stepped, change = steps.cache_and_fold(itemgetter(1), Tally.merge)
        self.assignment = stepped.map(itemgetter(0))
        return change

    def each(self, function: Callable[[Labelled], T]) -> Iterable[T]:
        return self.members.zip(self.assignment).map(function)

    def start_from(self, labels: Blocks[Any]) -> Tally:
        """Take the user's labels, which go straight to their blocks."""
        return self._advance(self.members.zip(labels).map(_given, self.geometry))


@dataclass
class Lloyd:
    """The state of one run. `centres` are those that gave the current labels, so they reproduce them."""

    total: Tally
    seen: list[int]  # each iteration's digest
    centres: Shapes | None = None
    stopped: str | None = None

    @property
    def iterations(self) -> int:
        return len(self.seen)

    def iterate(self, cohort: Cohort, geometry: Geometry, max_iter: int, settled: float) -> None:
        """One step. A mean does not minimise a sum of distances, so only the labels can tell when to stop."""
        while not self.total.counts.all():
            self.total = self.total.after(cohort.relabel(_reseeding(cohort, geometry, self.total)))
        # A run that ends on a skipping step needs one more for its distances, which a short run would not repay.
        long = self.iterations >= _FULL_STEPS or self.total.moved > _UNSETTLED * self.total.counts.sum()
        may_skip = geometry.prunes and long and self.iterations < max_iter - 1
        earlier, self.centres = self.centres if may_skip else None, geometry.centres(self.total)
        rule = geometry.nearest_since(earlier, self.centres) if earlier else geometry.rule(self.centres)
        self.total = self.total.after(cohort.relabel(rule))
        filled = self.total.counts.all()
        if filled and self.total.moved <= settled:
            self.stopped = "converged"
        elif self.total.digest in self.seen:
            self.stopped = "cycle"
        elif self.iterations + 1 >= max_iter:
            self.stopped = "max_iter"
        self.seen.append(self.total.digest)
        if self.stopped and earlier:
            cohort.relabel(geometry.rule(self.centres))

    def state(self) -> State:
        """For a checkpoint of a run that has not stopped."""
        return {name: np.asarray(value) for name, value in self.total._asdict().items()} | {
            "seen": np.array(self.seen)
        }

    @classmethod
    def restored(cls, state: State) -> "Lloyd":
        return cls(Tally(state["counts"], state["sums"], state["products"]), state["seen"].tolist())


def _given(block: Labelled, geometry: Geometry) -> tuple[Assignment, Tally]:
    return geometry.step((block[0], None), lambda *_: unmeasured(block[1]))


def _reseeding(cohort: Cohort, geometry: Geometry, total: Tally) -> Rule:
    """A rule that gives the first empty cluster the specimen farthest from its own centre."""
    centres = geometry.centres(total._replace(counts=np.maximum(total.counts, 1)))
    _, row = max(cohort.each(partial(_farthest, centres.coordinates, total.counts > 1)), key=itemgetter(0))
    if row < 0:
        raise too_few_shapes(geometry.clusters)
    return partial(_move, row, int(total.counts.argmin()))


def too_few_shapes(clusters: int) -> InfoshapeError:
    return InfoshapeError(
        f"the cohort has too few distinct shapes to fill {clusters} clusters: ask for fewer"
    )


def _farthest(centres: NDArray[Any], shared: NDArray[np.bool_], block: Labelled) -> tuple[float, int]:
    members, (labels, *_) = block
    rows = np.flatnonzero(members.fitted & (labels >= 0) & shared[labels])
    gaps = np.square(members.shapes.coordinates[rows] - centres[labels[rows]]).sum(axis=(1, 2))
    return (float(gaps.max()), members.start + int(rows[gaps.argmax()])) if len(rows) else (-1.0, -1)


def _move(row: int, cluster: int, members: Members, before: Assignment) -> Assignment:
    rows = np.arange(members.start, members.start + len(before.labels))
    return unmeasured(np.where(rows == row, cluster, before.labels))
