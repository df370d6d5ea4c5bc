"""What a metric is: shapes become features, and two blocks of features become a tile of distances."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.covariance import CovarianceModel

Rows = slice | NDArray[np.intp]


@dataclass(frozen=True)
class Shapes:
    """A block of aligned shapes. One with missing landmarks is NaN, and so are its distances."""

    coordinates: Array  # (n, K, d)
    covariance: Array | None = None  # (n, K, d, d); None where the shapes carry the cohort's

    def __len__(self) -> int:
        return len(self.coordinates)

    def take(self, rows: Rows) -> "Shapes":
        return Shapes(self.coordinates[rows], None if self.covariance is None else self.covariance[rows])

    @staticmethod
    def joined(parts: "list[Shapes]") -> "Shapes":
        """Several blocks as one."""
        own = [part.covariance for part in parts if part.covariance is not None]
        return Shapes(
            np.concatenate([part.coordinates for part in parts]), np.concatenate(own) if own else None
        )


@dataclass(frozen=True)
class Setting:
    """All that a metric may depend on besides the two shapes."""

    mean_shape: Array  # (K, d)
    scatter: Array  # (K, d, d) the cohort's covariance at each landmark, not floored
    model: CovarianceModel
    dtype: np.dtype[Any]
    unequal: bool = False  # shapes may carry covariances of their own


class Features(Protocol):
    """A block of shapes in the form that a metric computes with."""

    def __len__(self) -> int: ...

    def take(self, rows: Rows) -> Self: ...


F = TypeVar("F", bound=Features)


class Metric(ABC, Generic[F]):
    """A distance between shapes. It is small and picklable, since every task carries it."""

    # What a flagged pair is called (such as "unconverged"), for a metric whose tiles carry flags.
    flag: ClassVar[str | None] = None

    def __init__(self, setting: Setting) -> None:
        self.setting = setting

    @classmethod
    @abstractmethod
    def pair_seconds(cls, landmarks: int, dim: int) -> float:
        """Roughly what one pair costs. It sizes tiles and tasks, and gives the plan its time."""

    @abstractmethod
    def features(self, shapes: Shapes) -> F:
        """Whatever can be computed once for each shape."""

    @abstractmethod
    def tile(self, rows: F, columns: F, upper: bool = False) -> tuple[Array, NDArray[np.bool_] | None]:
        """A new array of distances (rows, columns) in the setting's dtype, and the pairs' flags if there are any.

        With `upper` the two blocks are the same, and only the diagonal and what lies above it need be set.
        """

    def pairs(self, rows: F, columns: F, listed: NDArray[np.intp]) -> tuple[Array, int]:
        """The tile's entries at the `listed` (row, column) pairs alone, and how many of them are flagged."""
        tiles = [self.tile(rows.take(pair[:1]), columns.take(pair[1:])) for pair in listed]
        flagged = sum(int(flags.sum()) for _, flags in tiles if flags is not None)
        return np.concatenate([distances[0] for distances, _ in tiles]), flagged

    def lower_bound(self) -> "Metric[Any] | None":
        """A cheaper metric that is never larger, by which a search may skip pairs."""
        return None
