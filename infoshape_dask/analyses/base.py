"""What every analysis offers to Python callers and to jobs."""

import inspect
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from infoshape_dask.options import Options

if TYPE_CHECKING:
    import xarray as xr

    from infoshape_dask.io.location import Location

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Size:
    """A cohort's extent, known before any work."""

    specimens: int
    landmarks: int
    dim: int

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


@dataclass(frozen=True)
class Context:
    """What a job lends to an analysis."""

    store: "Location"  # the analysis's own group in the result
    cohort: Callable[[str], "xr.Dataset"]  # reads a `Source` option as the job reads its input


class Analysis(Options):
    """An analysis's options, with their defaults, and how a job runs it."""

    # The result is an aligned cohort, and the job's later analyses run on it.
    replaces_cohort: ClassVar[bool] = False
    # It gets the cohort as read, not aligned.
    takes_raw_cohort: ClassVar[bool] = False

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

    def files(self, result: "xr.Dataset") -> dict[str, str]:
        """Text files for the output folder, by ending: `{".nwk": ...}` follows the analysis's name."""
        return {}


def takes(model: type[Options]) -> Callable[[Function], Function]:
    """Show `model`'s fields as the `**options` of a function, in its signature and its docstring."""

    def document(function: Function) -> Function:
        signature = inspect.signature(function)
        own = [item for item in signature.parameters.values() if item.kind is not item.VAR_KEYWORD]
        lines = [inspect.cleandoc(function.__doc__ or ""), "", "Options:"]
        for name, field in model.model_fields.items():
            lines.append(f"    {name}: {' '.join((field.description or '').split())}")
            if name not in signature.parameters:
                default = inspect.Parameter.empty if field.is_required() else field.default
                own.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default))
        function.__doc__ = "\n".join(lines)
        function.__signature__ = signature.replace(parameters=own)  # type: ignore[attr-defined]
        return function

    return document
