"""A stored raw cohort, and what further specimens add to each of its arrays."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from infoshape_dask import schema
from infoshape_dask.cohorts.naming import ID, IMAGE, RECORD_ID, made_unique, repeat_notes, stacked
from infoshape_dask.cohorts.pooling import Pool, pooled
from infoshape_dask.cohorts.resampling import sampling_of
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io import appending
from infoshape_dask.io.chunks import ChunkedArray
from infoshape_dask.io.formats.base import Specimens
from infoshape_dask.io.inputs import FileOptions
from infoshape_dask.io.location import Location
from infoshape_dask.io.numerals import as_numpy, as_text, typed
from infoshape_dask.io.scratch import Scratch, narrowed
from infoshape_dask.io.store import arrays_of, load_snapshot, snapshot

_SHAPES, _ORIGINAL = schema.COORDINATES.name, schema.ORIGINAL_ID.name
_ALWAYS_TEXT = (ID, _ORIGINAL, schema.SOURCE_FILE.name, IMAGE, RECORD_ID)
_MOST_NOTES = 50
_COPY_IT = "{} is laid out by another program; append to a copy made by `save`"
_MIXED_SCALES = "only some of the specimens have a scale: shapes can be compared, but sizes cannot"


class Growing:
    """The cohort at `store` as it is now. Raises `InfoshapeError` if specimens cannot be added to it."""

    def __init__(self, store: Location) -> None:
        if (state := snapshot(store)) is None:
            raise InfoshapeError(_COPY_IT.format(store))
        self.store, self.arrays = store, arrays_of(store, state)
        self.cohort = cohort = load_snapshot(store, state)
        self.count = schema.require_cohort(cohort, str(store)).sizes[ID]
        plain = {_SHAPES, *_ALWAYS_TEXT, *schema.user_columns(cohort)}
        if others := [str(name) for name in cohort.data_vars if name not in plain]:
            raise InfoshapeError(
                f"{store} holds {', '.join(others)}, which new specimens would lack; append to a raw cohort"
            )
        if ID not in self.arrays or cohort[_SHAPES].dims != schema.COORDINATES.dims:
            raise InfoshapeError(_COPY_IT.format(store))

    def add(
        self,
        files: Mapping[str, Specimens],
        columns: Mapping[str, pa.Array],
        notes: list[str],
        options: FileOptions,
        scratch: Scratch,
    ) -> tuple[dict[str, ChunkedArray], dict[str, Any]]:
        """Write the files' specimens, and return the arrays and attributes that a commit makes the cohort's."""
        pool = self._pooled(files, options, scratch)
        ids, repeated = self._unique(columns[ID])
        notes = [*pool.notes, *notes, *repeat_notes(repeated)]
        added = {name: cells for name, cells in columns.items() if cells.null_count < len(cells)} | {ID: ids}
        if repeated or _ORIGINAL in self.arrays:
            added[_ORIGINAL] = columns[ID]
        rows = schema.block_rows(*pool.coordinates.shape[1:])
        arrays = self.arrays | {_SHAPES: appending.extended(self.arrays[_SHAPES], pool.coordinates, rows)}
        stored = [str(name) for name, item in self.cohort.variables.items() if item.dims == (ID,)]
        for name in dict.fromkeys([*stored, *added]):
            arrays[name] = self._column(name, added.get(name, pa.nulls(len(ids), pa.string())))
        # What was true of the first specimens stays so, except that all of them had a scale.
        attrs = {key: value for key, value in self.cohort.attrs.items() if key != "scaled"} | pool.attrs
        if noted := schema.noted(self.cohort, *notes).attrs.get("notes"):
            attrs["notes"] = list(dict.fromkeys(noted))[-_MOST_NOTES:]
        return arrays, attrs

    def _pooled(self, files: Mapping[str, Specimens], options: FileOptions, scratch: Scratch) -> Pool:
        """The new coordinates in the cohort's frame, unit and order of landmarks."""
        attrs, names = self.cohort.attrs, schema.landmark_names(self.cohort)
        scaled = bool(attrs.get("scaled"))
        has_scale = any(part.scale is not None and (part.scale > 0).any() for part in files.values())
        # A detector's files still have the points that the cohort dropped.
        given = attrs.get(schema.DIGITISED, names) if all(part.detected for part in files.values()) else names
        pattern = Specimens(
            np.empty((0, len(given), self.cohort.sizes["axis"])),
            landmarks=given,
            frame=attrs.get("frame"),
            sampling=sampling_of(attrs),
            unit=attrs.get("unit"),
            curves=[len(curve) for curve in attrs.get("curves", ())],
        )
        parts = {name: part if scaled else replace(part, scale=None) for name, part in files.items()}
        pool = pooled({str(self.store): pattern, **parts}, options, scratch)
        if pool.landmarks != names:
            order = np.array([pool.landmarks.index(name) for name in names])
            pool = replace(pool, coordinates=narrowed(pool.coordinates, order))
        if scaled == has_scale:
            return pool
        return replace(pool, attrs=pool.attrs | {"size_usable": False}, notes=[*pool.notes, _MIXED_SCALES])

    def _unique(self, ids: pa.Array) -> tuple[pa.Array, list[str]]:
        """New ids that differ from each other and from the stored ones; and those that repeat."""
        array = self.arrays[ID]
        stored = [as_text(array.read((at,))) for at in range(array.grid[0])]
        unique, repeated = made_unique(ids)
        if not any(pc.any(pc.is_in(chunk, unique)).as_py() for chunk in stored):
            return unique, repeated
        unique, repeated = made_unique(pa.concat_arrays([*stored, ids]))
        return unique[self.count :], repeated

    def _column(self, name: str, cells: pa.Array) -> ChunkedArray:
        array, rows = self.arrays.get(name), schema.block_rows(1, 1)
        if array is not None:
            if array.dtype.kind == "O":
                return appending.extended(array, as_numpy(cells), rows)
            values = (
                np.full(len(cells), math.nan) if cells.null_count == len(cells) else as_numpy(typed(cells))
            )
            if name not in _ALWAYS_TEXT and array.dtype == np.result_type(array.dtype, values.dtype):
                return appending.extended(array, values, rows)
        before = self.arrays[ID] if name == _ORIGINAL else array
        whole = stacked([before and as_text(before.read()), cells], [self.count, len(cells)])
        values = as_numpy(whole if name in _ALWAYS_TEXT else typed(whole))
        return appending.rewritten(self.store / name, array, values, rows)
