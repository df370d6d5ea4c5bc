"""What every analysis offers to Python callers and to jobs."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.options import Options

if TYPE_CHECKING:
    import xarray as xr

    from infoshape_dask.io.location import Location


class OneGroupError(InfoshapeError):
    """An analysis that needs two groups was given one. A job whose clustering found one skips it."""


# By the endings of their names: each file's content, or the columns of a CSV that may be long.
Files = Mapping[str, str | bytes | Mapping[str, Any]]


@dataclass(frozen=True)
class Size:
    """A cohort's extent, known before any work."""

    specimens: int
    landmarks: int
    dim: int
    # The specimens of the cohort that a `Source` option names.
    count: Callable[[str], int] = field(default=lambda _: 0, compare=False)
    own_sigma: bool = False  # the specimens have covariances of their own

    @property
    def held(self) -> int:
        """The most specimens whose columns a job's driver holds, unless an analysis needs them all."""
        from infoshape_dask.schema import INDEXED_SPECIMENS

        return min(self.specimens, INDEXED_SPECIMENS)

    @property
    def values(self) -> int:
        """Coordinates in the whole cohort."""
        return self.specimens * self.landmarks * self.dim


@dataclass(frozen=True)
class Cost:
    """What an analysis is expected to need, for the plan."""

    seconds: float = 0.0  # on one core
    disk: int = 0  # bytes stored
    worker_memory: int = 0  # bytes that one task holds
    driver_memory: int = 0
    tile: int | None = None  # specimens along a tile's side, for a sweep
    instead: str = ""  # what to do if this does not fit
    serial_seconds: float = 0.0  # besides `seconds`: on the driver or in one task, so that no worker can help
    files: int | None = None  # that are stored, unless its arrays are all cut into blocks of rows


@dataclass(frozen=True)
class Context:
    """What a job lends to an analysis."""

    store: "Location"  # the analysis's own group in the result
    cohort: Callable[[str], "xr.Dataset"]  # reads a `Source` option as the job reads its input
    raw: "xr.Dataset"  # the job's cohort as read and selected, before alignment
    results: Mapping[str, "xr.Dataset"] = field(default_factory=dict)  # of the earlier analyses, by name

    def as_read(self, cohort: "xr.Dataset") -> "xr.Dataset":
        """The specimens of the job's `cohort` before the job prepared them. Averages have no such earlier state."""
        from infoshape_dask.schema import REPLICATES

        return cohort if any(REPLICATES.name in result for result in self.results.values()) else self.raw


class Analysis(Options):
    """An analysis's options, with their defaults, and how a job runs it."""

    # The result is an aligned cohort, and the job's later analyses run on it.
    replaces_cohort: ClassVar[bool] = False
    # Its summary is what most people want of it, so its command needs no output folder.
    printed: ClassVar[bool] = False

    def stored_frame(self) -> "xr.Dataset | None":
        """The model into whose frame this analysis puts the specimens, if it has no use for their own."""
        return None

    @abstractmethod
    def run(self, cohort: "xr.Dataset", job: Context) -> "xr.Dataset":
        """The result, which the job saves unless it is already whole in `job.store`.

        The labels of the job's earlier clusterings are columns of `cohort`, under their names.
        """

    @abstractmethod
    def cost(self, size: Size) -> Cost:
        """An estimate for the plan. Raises `InfoshapeError` for a cohort that cannot work."""

    def summary(self, result: "xr.Dataset") -> list[str]:
        """The finding in a few plain sentences, for the terminal and the report."""
        return []

    def columns(self, result: "xr.Dataset") -> "dict[str, xr.DataArray]":
        """Columns for `specimens.csv`, by suffix; the one under "" takes the analysis's own name."""
        return {"": result["label"]} if "label" in result else {}

    def files(self, result: "xr.Dataset") -> Files:
        """Files for the output folder, by ending: `{".nwk": ...}` follows the analysis's name."""
        return {}
