"""Cohorts and results as Zarr groups. A group's metadata is written last, so a group that opens is whole."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io import foreign, seals
from infoshape_dask.io.chunks import METADATA, ChunkedArray, DamagedStoreError
from infoshape_dask.io.folder import RESULT
from infoshape_dask.io.latest import followed
from infoshape_dask.io.location import Location, Place
from infoshape_dask.io.migration import migrated

# The group's attribute that lists its arrays, so that a lost one is noticed.
_MANIFEST = "infoshape_arrays"
# After an append, the metadata of its arrays too, so that one write commits them all.
_LAYOUT = "infoshape_layout"
_SPECIMEN_DIMS = {"specimen", "other", "replicate"}

Document = dict[str, Any]


def commit_group(
    location: Location, arrays: Iterable[str] = (), attrs: Mapping[str, Any] | None = None
) -> None:
    """Mark a group as whole, once its `arrays` are committed. Without arrays it is a parent of other groups."""
    _commit(location, attrs or {}, {_MANIFEST: list(arrays)})


def commit_arrays(location: Location, arrays: Mapping[str, ChunkedArray], attrs: Mapping[str, Any]) -> None:
    """Make `arrays`, whose chunks are written, the content of a group that exists already, in one write."""
    layout = {name: array.metadata for name, array in arrays.items()}
    _commit(location, attrs, {_MANIFEST: list(arrays), _LAYOUT: layout})


def _commit(location: Location, attrs: Mapping[str, Any], contents: Document) -> None:
    """On one line, by which `foreign` tells our metadata from a copy's."""
    attributes = _public(attrs) | {"format_version": schema.FORMAT_VERSION} | contents
    document = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    (location / METADATA).write(json.dumps(document, default=_plain).encode())


def _public(attrs: Mapping[str, Any]) -> Document:
    return {key: value for key, value in attrs.items() if key not in (_MANIFEST, _LAYOUT)}


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def is_whole(location: Location) -> bool:
    """Whether a group was written to its end."""
    return (location / METADATA).read() is not None


def _document(location: Location) -> Document | None:
    content = (location / METADATA).read()
    if content is None:
        return None
    with suppress(ValueError):
        if isinstance(document := json.loads(content), dict) and document.get("zarr_format") == 3:
            return document
    raise DamagedStoreError(f"{location} is damaged: its {METADATA} cannot be read")


def load(store: Place, *, array: str | None = None) -> xr.Dataset:
    """Open a stored cohort or result.

    Parameters
    ----------
    store
        Its path or URL.
    array
        The array of landmarks, where a group that another program wrote holds several.

    Returns
    -------
    The dataset. Data over specimens is read only when it is used.

    Examples
    --------
    >>> isd.save(isd.simulate(5), "five.zarr")
    >>> isd.load("five.zarr").sizes["specimen"]
    5
    """
    location = followed(Location(store))
    if state := snapshot(location):
        return load_snapshot(location, state)
    variables, attrs = foreign.read_foreign(location, _MANIFEST, array)
    _require_readable(location, attrs)
    return _dataset(variables, attrs)


def snapshot(location: Location) -> Document | None:
    """A group's attributes with its arrays' metadata, which describe the same data after any append.

    None for a store that another program has written or changed.
    """
    if foreign.is_foreign(location, _MANIFEST):
        return None
    while True:
        attrs = _attributes(location)
        if _LAYOUT in attrs:
            return attrs
        layout = {name: _document(location / name) for name in attrs[_MANIFEST]}
        if lost := [name for name, metadata in layout.items() if metadata is None]:
            raise DamagedStoreError(f"{location} is damaged: the array {lost[0]!r} is missing")
        if _LAYOUT not in _attributes(location):  # or else the first append has come between
            return attrs | {_LAYOUT: layout}


def arrays_of(location: Location, state: Document) -> dict[str, ChunkedArray]:
    """The arrays of a `snapshot`."""
    return {name: ChunkedArray(location / name, metadata) for name, metadata in state[_LAYOUT].items()}


def load_snapshot(location: Location, state: Document) -> xr.Dataset:
    """The dataset that a store held at the time of a `snapshot`."""
    return _dataset(_verified(location, arrays_of(location, state)), state)


def _dataset(variables: dict[str, xr.Variable], attrs: Document) -> xr.Dataset:
    ids = {name: variables.pop(name).data for name in list(variables) if variables[name].dims == (name,)}
    return seals.as_loaded(migrated(xr.Dataset(variables, schema.labels(**ids), _public(attrs))))


def _attributes(location: Location) -> Document:
    document = _document(location)
    attrs = dict(document.get("attributes", {})) if document else {}
    if not attrs.get(_MANIFEST):
        raise InfoshapeError(_why_not_a_store(location))
    _require_readable(location, attrs)
    return attrs


def _require_readable(location: Location, attrs: Document) -> None:
    version = attrs.get("format_version")
    if not isinstance(version, int):
        raise InfoshapeError(
            f"{location} is not a cohort or a result; make a cohort of an array with from_array"
        )
    if version > schema.FORMAT_VERSION:
        raise InfoshapeError(
            f"{location} has format version {version}, and this release reads up to "
            f"{schema.FORMAT_VERSION}: upgrade infoshape-dask"
        )


def _why_not_a_store(location: Location) -> str:
    names = location.names()
    parent = location / RESULT if RESULT in names else location
    if is_whole(parent):
        groups = [str(parent / name) for name in parent.names() if is_whole(parent / name)]
        return f"{location} holds a job's results; load one of: {', '.join(groups) or '(none is finished)'}"
    if location.occupied():
        return f"{location} is not a Zarr store, or its writing did not finish"
    return f"{location} does not exist"


def _verified(location: Location, arrays: Mapping[str, ChunkedArray]) -> dict[str, xr.Variable]:
    files = location.files()
    variables = {}
    for name, array in arrays.items():
        for index in np.ndindex(array.grid):
            if f"{name}/{array.key(index)}" not in files:
                raise DamagedStoreError(f"{array.location} is damaged: chunk {array.key(index)} is missing")
        dims = tuple(array.metadata.get("dimension_names") or ())
        eager = dims == (name,) and array.shape[0] <= schema.INDEXED_SPECIMENS
        lazy = 0 not in array.shape and (_SPECIMEN_DIMS.intersection(dims) or max(array.grid, default=1) > 1)
        data = array.lazy() if lazy and not eager else array.read()
        variables[name] = xr.Variable(dims, data, array.metadata.get("attributes"))
    return variables
