"""A dated job that only applies models computes the specimens that have arrived, and copies the others' results."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import __version__, schema
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.checkpoints import Checkpoint, kept_in
from infoshape_dask.engine.saving import verify
from infoshape_dask.engine.shape_blocks import rows_of
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io import seals
from infoshape_dask.io.contents import digest_of
from infoshape_dask.io.folder import RESULT
from infoshape_dask.io.location import Location
from infoshape_dask.io.store import load
from infoshape_dask.jobs.belongings import ROWS
from infoshape_dask.jobs.output import Claim

Part = Callable[[xr.Dataset], xr.Dataset]  # picks some of a cohort's specimens
Hashes = NDArray[np.uint64]


def whole(cohort: xr.Dataset) -> xr.Dataset:
    return cohort


@dataclass(frozen=True)
class Arrivals:
    """Where each specimen is in the `previous` run's results, or -1 if it is new or has changed."""

    previous: Location | None
    places: NDArray[np.intp]

    @classmethod
    def of(cls, raw: xr.Dataset, claim: Claim, previous: Location | None) -> Self:
        """Find the specimens of `raw` in the `previous` run, and leave their hashes for the next."""
        hashes, places = _hashes(raw), np.full(raw.sizes["specimen"], -1)
        attrs = {key: value for key, value in raw.attrs.items() if key != "notes"}
        name = digest_of([claim.record.method, __version__, schema.landmark_names(raw), repr(attrs)])[:16]
        with kept_in(claim.folder / ROWS):
            Checkpoint(name).save({"hashes": hashes})
        with kept_in(previous and previous / ROWS):
            if before := Checkpoint(name).load():
                known, first = np.unique(before["hashes"], return_index=True)
                places = np.append(first, -1)[pd.Index(known).get_indexer(pd.Index(hashes))]
        return cls(previous, places)

    def completed(self, name: str, compute: Callable[[Part], xr.Dataset]) -> xr.Dataset:
        """The group `name` for all specimens. `compute` gives it for some, each apart from the others."""
        earlier = self._earlier(name)
        if earlier is None:
            return compute(whole)
        new = np.flatnonzero(self.places < 0)
        new = new if len(new) else np.zeros(1, np.intp)  # one, for all that is not over specimens
        fresh = compute(lambda cohort: cohort.isel(specimen=new))
        if not all(_fits(item, earlier.variables.get(key)) for key, item in fresh.variables.items()):
            return compute(whole)
        order = self.places.copy()
        order[new] = earlier.sizes["specimen"] + np.arange(len(new))
        each = {
            key: _joined(earlier.variables[key], item).isel(specimen=order)
            for key, item in fresh.variables.items()
            if "specimen" in item.dims
        }
        ids = schema.labels(specimen=each.pop("specimen").data)
        joined = fresh.drop_dims("specimen").assign_coords(ids).assign(each)[list(fresh.data_vars)]
        joined = seals.sealed(joined) if schema.FRAME_CHECK.name in joined else joined
        copied = schema.counted(len(order) - len(new), "specimen")
        return schema.noted(
            joined, f"The results of {copied} are the last run's; the notes above are on the others."
        )

    def _earlier(self, name: str) -> xr.Dataset | None:
        if self.previous is None or (self.places < 0).all():
            return None
        with suppress(InfoshapeError):  # it has been removed or damaged since
            verify(earlier := load(self.previous / RESULT / name))
            return earlier
        return None


def _joined(earlier: xr.Variable, fresh: xr.Variable) -> xr.Variable:
    lazy = [item.data if item.chunks else da.from_array(item.values, chunks=-1) for item in (earlier, fresh)]
    return xr.Variable(fresh.dims, da.concatenate(lazy, fresh.dims.index("specimen")), fresh.attrs)


def _fits(fresh: xr.Variable, earlier: xr.Variable | None) -> bool:
    """Whether the two can be joined: what is not over specimens must be the model's, and so the same in both."""
    if earlier is None or fresh.dims != earlier.dims:
        return False
    return "specimen" in fresh.dims or xr.DataArray(fresh).equals(xr.DataArray(earlier))


def _hashes(raw: xr.Dataset) -> Hashes:
    """64 bits for all that is known of each specimen."""
    names = sorted(str(name) for name, item in raw.variables.items() if "specimen" in item.dims)
    first, *others = (
        Blocks.of(raw.variables[name].transpose("specimen", ...).data, rows_of(raw)) for name in names
    )
    return np.concatenate(list(first.zip(*others).map(_of_block, names).tracked("finding new specimens")))


def _of_block(block: tuple[NDArray[Any], ...], names: list[str]) -> Hashes:
    total = np.zeros(len(block[0]), np.uint64)
    for name, values in zip(names, block, strict=True):
        flat = values.ravel().astype(object) if values.dtype.kind in "UT" else values.ravel()
        cells = pd.util.hash_array(flat).reshape(len(values), -1)
        weights = pd.util.hash_array(np.array([f"{name} {at}" for at in range(cells.shape[1])], object))
        total += cells @ (weights | np.uint64(1))
    return total
