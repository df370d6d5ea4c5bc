"""What a metric is: shapes become features, and two blocks of features become a tile of distances."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array, Weighed
from infoshape_dask.geometry.covariance import CovarianceModel

Rows = slice | NDArray[np.intp]

# Of a σ to another or to the shapes' spread, either way. Products of squares of larger ratios overflow float32.
WIDEST_RATIO = 1e8


@dataclass(frozen=True)
class Shapes(Weighed):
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
    parameters: Mapping[str, float] = field(default_factory=dict)  # the metric's own options

    def reach(self, ratio: float) -> float:
        """A `ratio` that float32 can just bear, for this precision: float64 has eight times the exponents."""
        return ratio if self.dtype == np.float32 else ratio**8


class Features(Protocol):
    """A block of shapes in the form that a metric computes with."""

    def __len__(self) -> int: ...

    def take(self, rows: Rows) -> Self: ...


F = TypeVar("F", bound=Features)


class Metric(ABC, Generic[F]):
    """A distance between shapes. It is small and picklable, since every task carries it."""

    title: ClassVar[str] = ""  # in a sentence
    source: ClassVar[str] = ""  # cited as author and year
    options: ClassVar[frozenset[str]] = frozenset()  # those that it heeds besides the landmarks' covariance
    variants: ClassVar[
        Mapping[str, Mapping[str, Any]]
    ] = {}  # the options under which `compare` scores it, by name

    gaussian: ClassVar[bool] = (
        False  # a sum over landmarks that are Gaussians, so clusters can have their own σ
    )
    triangle: ClassVar[bool] = True  # it obeys the triangle inequality; otherwise nothing may prune by that
    has_centres: ClassVar[bool] = False  # the mean of some shapes is a centre for them
    # How its geodesics are found: by `path`, by the solver for mixtures, or not at all.
    paths: ClassVar[Literal["closed-form", "solved"] | None] = None
    unequal_cost: ClassVar[float] = 1.0  # times `pair_seconds`, where shapes carry covariances of their own
    # What a flagged pair is called (such as "unconverged"), for a metric whose tiles carry flags.
    flag: ClassVar[str | None] = None

    def __init__(self, setting: Setting) -> None:
        self.setting = setting

    @classmethod
    @abstractmethod
    def pair_seconds(cls, landmarks: int, dim: int) -> float:
        """Roughly what one pair costs. It sizes tiles and tasks, and gives the plan its time."""

    def require_range(self, spread: float) -> None:
        """Raises `InfoshapeError` if coordinates that vary by `spread` are beyond the metric's arithmetic."""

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

    @classmethod
    def path(cls, means: Array, sigmas: Array, times: Array, isotropic: bool = False) -> tuple[Array, Array]:
        """The means and σ (T, K, d) at `times` on the geodesic between two ends (2, K, d), in closed form."""
        raise InfoshapeError(f"{cls.title} has no geodesics in closed form")

    def lower_bound(self) -> "Metric[Any] | None":
        """For a costly metric, a cheaper one that is never larger, by which a search may skip pairs."""
        return None
