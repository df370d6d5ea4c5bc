"""Zarr stores that other programs wrote or changed: copies of ours, and plain arrays of coordinates."""

from collections.abc import Mapping
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.chunks import METADATA, DamagedStoreError
from infoshape_dask.io.foreign_arrays import ForeignArray, json_object
from infoshape_dask.io.location import Location

_COORDINATES = schema.COORDINATES.name
_ID_NAMES = ("specimen", "specimens", "id", "ids")


def is_foreign(location: Location, manifest: str) -> bool:
    """Whether there is a store here that is not just as we wrote it. `manifest` is the attribute with its arrays."""
    content = (location / METADATA).read()
    if content is None:
        return any((location / name).read() for name in (".zarray", ".zgroup"))
    listed = _attributes(json_object(location / METADATA)).get(manifest)
    if listed is None or not _is_ours(content):
        return listed != []  # a parent of other groups
    added = set(location.names()) - {METADATA, *listed} if listed else ()
    return any(json_object(location / name / METADATA).get("node_type") == "array" for name in added)


def _is_ours(metadata: bytes | None) -> bool:
    """Whether we wrote this. Copies keep every attribute, but Zarr's libraries write many lines, and we one."""
    return metadata is not None and b"\n" not in metadata.strip()


def _attributes(document: Mapping[str, Any]) -> dict[str, Any]:
    return dict(attrs) if isinstance(attrs := document.get("attributes"), dict) else {}


def read_foreign(
    location: Location, manifest: str, wanted: str | None
) -> tuple[dict[str, xr.Variable], dict[str, Any]]:
    """The variables and attributes of a cohort or a result. Where several arrays could be landmarks, `wanted` is."""
    files = location.files()
    attrs = _attributes(json_object(location / METADATA)) | json_object(location / ".zattrs")
    arrays, listed = _arrays(location, files), attrs.get(manifest) or ()
    attrs = {key: value for key, value in attrs.items() if not key.startswith("infoshape_")}
    # Changed in place, a store of ours keeps its promise that every array and chunk is there.
    intact = {name for name in listed if name in arrays and _is_ours((location / name / METADATA).read())}
    if intact and (lost := [name for name in listed if name not in arrays]):
        raise DamagedStoreError(f"{location} is damaged: the array {lost[0]!r} is missing")
    if attrs.keys() >= {"format_version", "kind"} and "" not in arrays:
        chosen = {name: (name, array.dims) for name, array in arrays.items() if "/" not in name}
    else:
        chosen = _as_cohort(location, arrays, wanted)
        attrs = {"format_version": schema.FORMAT_VERSION, "kind": "cohort"}

    shape = arrays[chosen[_COORDINATES][0]].shape if _COORDINATES in chosen else ()
    block = schema.block_rows(*shape[1:]) if len(shape) == 3 and all(shape) else 1 << 12
    variables, notes = {}, []
    for name, (path, dims) in chosen.items():
        array = arrays[path]
        absent, count = array.absent(files, f"{path}/" if path else "")
        if absent and (path in intact or dims == (name,) == ("specimen",)):
            raise DamagedStoreError(f"{array.location} is damaged: chunk {absent[0]} is absent")
        if absent and (meaning := _meaning_of_absence(name, array)):
            notes.append(
                f"{len(absent):,} of the {count:,} chunks of {path or location.name} are absent (the first is "
                f"{absent[0]}): lost, or never written. {meaning}"
            )
        eager = dims == (name,) and array.shape[0] <= schema.INDEXED_SPECIMENS
        is_long = not {"specimen", "other", "replicate"}.isdisjoint(dims)
        found = array.variable(block if is_long and not eager else None)
        variables[name] = xr.Variable(dims, found.data, found.attrs)
    try:
        xr.Dataset({f"_{name}": variable for name, variable in variables.items()})
    except ValueError as error:
        raise InfoshapeError(f"{location} holds arrays that do not fit together: {error}") from None
    if _COORDINATES in variables and variables[_COORDINATES].dims == schema.COORDINATES.dims:
        variables |= _completed(location, variables, block)
    return variables, schema.noted(xr.Dataset(attrs=attrs), *notes).attrs


def _arrays(location: Location, files: Mapping[str, Any]) -> dict[str, ForeignArray]:
    """The arrays, by their paths in the store. One that is the store itself has an empty path."""
    arrays = {}
    for path, _, name in sorted(file.rpartition("/") for file in files):
        if name in (METADATA, ".zarray"):
            place = location / path if path else location
            document = json_object(place / name)
            attrs = _attributes(document) if name == METADATA else json_object(place / ".zattrs")
            if "shape" in document:
                arrays[path] = ForeignArray(place, document | {"attributes": attrs})
    return arrays


def _as_cohort(
    location: Location, arrays: dict[str, ForeignArray], wanted: str | None
) -> dict[str, tuple[str, tuple[str, ...]]]:
    """For each variable of the cohort, its array's path and its dimensions."""
    fitting = [path for path, array in arrays.items() if array.shape[2:] in ((2,), (3,)) and all(array.shape)]
    if not fitting:
        held = ", ".join(
            f"{path or 'one'} of the shape {array.shape}" for path, array in list(arrays.items())[:8]
        )
        raise InfoshapeError(
            f"{location} holds no array of (specimens, landmarks, 2 or 3); it holds: {held or 'no arrays'}"
        )
    path = wanted or (fitting[0] if len(fitting) == 1 else _COORDINATES)
    if path not in fitting:
        raise InfoshapeError(f"{location}: set `array` to one of: {', '.join(fitting)}")
    count, landmarks, _ = arrays[path].stored.shape
    if arrays[path].stored.dtype.kind not in "fiu":
        raise InfoshapeError(f"{arrays[path].location} holds {arrays[path].stored.dtype}, not coordinates")
    if count > schema.MAX_SPECIMENS or landmarks > schema.MAX_LANDMARKS:
        raise InfoshapeError(
            f"{arrays[path].location} has the shape {arrays[path].shape}; the limits are "
            f"{schema.MAX_SPECIMENS:,} specimens and {schema.MAX_LANDMARKS:,} landmarks"
        )
    folder, (rows, points, _) = path.rpartition("/")[0], arrays[path].dims
    beside = {other.rpartition("/")[2]: other for other in arrays if other.rpartition("/")[0] == folder}
    columns = [name for name, other in beside.items() if arrays[other].dims == (rows,)]
    ids = next((name for name in (rows, *_ID_NAMES) if name in columns), None)
    chosen = {_COORDINATES: (path, schema.COORDINATES.dims)}
    if points in beside and arrays[beside[points]].dims == (points,):
        chosen["landmark"] = beside[points], ("landmark",)
    for name in columns:
        chosen["specimen" if name == ids else schema.input_name(name, chosen)] = beside[name], ("specimen",)
    return chosen


def _meaning_of_absence(name: str, array: ForeignArray) -> str | None:
    """What to tell of absent chunks, if anything. Writers leave out those of fill values, which look like lost ones."""
    fill, kind = array.stored.fill_value, array.stored.dtype.kind
    if name != _COORDINATES:
        # Flags that are never raised are rightly absent.
        usual = kind == "b" or (kind != "f" and name in schema.RESERVED)
        return None if usual else f"They read as {np.asarray(fill).item()!r}."
    whole = np.greater_equal(array.stored.shards or array.stored.chunks, array.shape)[1:].all()
    if not whole and not np.isnan(fill or 0):
        raise DamagedStoreError(
            f"{array.location} has absent chunks, which would read as coordinates of {fill or 0}. If that is "
            "what they are, write the array again with Zarr's `write_empty_chunks`"
        )
    return "Their specimens count as incomplete."


def _completed(
    location: Location, variables: Mapping[str, xr.Variable], block: int
) -> dict[str, xr.Variable]:
    """The coordinates as floats, and labels as text along each of their dimensions."""
    stored = variables[_COORDINATES]
    count, landmarks, dim = stored.shape
    dtype = np.float32 if stored.dtype == np.float32 else np.float64
    coordinates = da.asarray(stored.data).map_blocks(_digitised, dtype, meta=np.empty((0, 0, 0), dtype))
    completed = {
        _COORDINATES: stored.copy(data=coordinates),
        "axis": xr.Variable("axis", list(schema.AXES[:dim])),
    }
    numbers = da.arange(count, chunks=block) if count > schema.INDEXED_SPECIMENS else np.arange(count)
    for name, counted in ("specimen", numbers), ("landmark", np.arange(landmarks) + 1):
        given = variables[name].data if name in variables else counted
        if isinstance(given, da.Array):
            labels = given.map_blocks(_as_text, meta=np.empty(0, object))
        elif len(set(labels := _as_text(given))) < len(labels):
            raise InfoshapeError(
                f"{location}: the names of its {name}s repeat; make them distinct, or remove them"
            )
        completed[name] = xr.Variable(name, labels)
    return completed


def _digitised(coordinates: NDArray[Any], dtype: Any) -> NDArray[Any]:
    """The coordinates as `dtype`, and NaN for a specimen that is all in one place: it was never filled in."""
    coordinates = coordinates.astype(dtype)
    alike = np.flatnonzero(coordinates[:, 0, 0] == coordinates[:, -1, 0])
    coordinates[alike[(coordinates[alike] == coordinates[alike, :1]).all(axis=(1, 2))]] = np.nan
    return coordinates


def _as_text(values: NDArray[Any]) -> NDArray[np.object_]:
    return values.astype(str).astype(object)
