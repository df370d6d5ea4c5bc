"""Cohorts and results as Zarr groups. A group's metadata is written last, so a group that opens is whole."""

import json
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.task_spec import Task
from zarr.storage import StorePath

from infoshape_dask import schema
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io import seals
from infoshape_dask.io.chunks import METADATA, ChunkedArray, DamagedStoreError
from infoshape_dask.io.folder import RESULT
from infoshape_dask.io.location import Location, Place
from infoshape_dask.io.migration import migrated

# The group's attribute that lists its arrays, so that a lost one is noticed.
_MANIFEST = "infoshape_arrays"
_SPECIMEN_DIMS = {"specimen", "other", "replicate"}


def commit_group(
    location: Location, arrays: Iterable[str] = (), attrs: Mapping[str, Any] | None = None
) -> None:
    """Mark a group as whole, once its `arrays` are committed. Without arrays it is a parent of other groups."""
    attributes = {"format_version": schema.FORMAT_VERSION, **(attrs or {}), _MANIFEST: list(arrays)}
    document = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    (location / METADATA).write(json.dumps(document, default=_plain).encode())


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def is_whole(location: Location) -> bool:
    """Whether a group was written to its end."""
    return (location / METADATA).read() is not None


def _document(location: Location) -> dict[str, Any] | None:
    content = (location / METADATA).read()
    if content is None:
        return None
    with suppress(ValueError):
        # Format 2 is never opened: its codecs include pickle.
        if isinstance(document := json.loads(content), dict) and document.get("zarr_format") == 3:
            return document
    raise DamagedStoreError(f"{location} is damaged: its {METADATA} cannot be read")


def load(store: Place) -> xr.Dataset:
    """Open a stored cohort or result.

    Parameters
    ----------
    store
        Its path or URL.

    Returns
    -------
    The dataset. Data over specimens is read only when it is used.

    Examples
    --------
    >>> isd.save(isd.simulate(5), "five.zarr")
    >>> isd.load("five.zarr").sizes["specimen"]
    5
    """
    location = Location(store)
    document = _document(location)
    if document is None:
        raise InfoshapeError(_why_not_a_store(location))
    attrs = dict(document.get("attributes", {}))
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
    manifest = attrs.pop(_MANIFEST, None)
    if manifest == []:
        raise InfoshapeError(_why_not_a_store(location))
    variables = _foreign(location) if manifest is None else _verified(location, manifest)
    ids = {name: variables.pop(name).data for name in list(variables) if variables[name].dims == (name,)}
    return seals.as_loaded(migrated(xr.Dataset(variables, schema.labels(**ids), attrs)))


def _why_not_a_store(location: Location) -> str:
    names = location.names()
    parent = location / RESULT if RESULT in names else location
    if is_whole(parent):
        groups = [str(parent / name) for name in parent.names() if is_whole(parent / name)]
        return f"{location} holds a job's results; load one of: {', '.join(groups) or '(none is finished)'}"
    if location.occupied():
        return f"{location} is not a Zarr store, or its writing did not finish"
    return f"{location} does not exist"


def _foreign(location: Location) -> dict[str, xr.Variable]:
    """A cohort that the user wrote with xarray itself, which may leave out chunks on purpose."""
    store, path = location.zarr_store()
    opened = xr.open_zarr(
        StorePath(store, path), consolidated=False, zarr_format=3, create_default_indexes=False
    )
    return {str(name): variable for name, variable in opened.variables.items()}


def _verified(location: Location, manifest: list[str]) -> dict[str, xr.Variable]:
    files = location.files()
    variables = {}
    for name in manifest:
        metadata = _document(location / name)
        if metadata is None:
            raise DamagedStoreError(f"{location} is damaged: the array {name!r} is missing")
        array = ChunkedArray(location / name, metadata)
        for index in np.ndindex(array.grid):
            if f"{name}/{array.key(index)}" not in files:
                raise DamagedStoreError(f"{array.location} is damaged: chunk {array.key(index)} is missing")
        dims = tuple(metadata.get("dimension_names") or ())
        eager = dims == (name,) and array.shape[0] <= schema.INDEXED_SPECIMENS
        lazy = 0 not in array.shape and (_SPECIMEN_DIMS.intersection(dims) or max(array.grid, default=1) > 1)
        data = _lazy(array) if lazy and not eager else array.read()
        variables[name] = xr.Variable(dims, data, metadata.get("attributes"))
    return variables


def _lazy(array: ChunkedArray) -> da.Array:
    """Each task loads its own chunk, so a lost worker costs only a second read."""
    name = f"read-{uuid.uuid4().hex}"
    graph = {(name, *index): Task((name, *index), array.read, index) for index in np.ndindex(array.grid)}
    chunks = da.core.normalize_chunks(array.chunks, array.shape)
    return da.Array(graph, name, chunks, meta=np.empty((0,) * len(array.shape), array.dtype))
