"""Replacing one store by another, such that a failure leaves the old one."""

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.chunks import METADATA
from infoshape_dask.io.location import Location
from infoshape_dask.schema import log


def swap_in(new: Location, store: Location) -> None:
    """Move `new` to `store`. The old content waits beside it until the move is done, and returns if it fails."""
    old = Location(f"{new}.old")
    try:
        _move(store, old)
        _move(new, store)
    except BaseException:
        try:
            if (old / METADATA).read() is not None:
                _move(old, store)
        except Exception as error:
            raise InfoshapeError(
                f"{store} could not be restored ({error}); all it held is in {old}"
            ) from error
        old.delete()
        new.delete()
        raise
    try:
        old.delete()
    except InfoshapeError:
        log.warning(f"{old} is no longer needed, but could not be removed")


def _move(source: Location, target: Location) -> None:
    """A bucket cannot rename. There the group's metadata goes last and first, so that a part never opens."""
    if source.path and target.path:
        with target.writing():
            source.path.rename(target.path)
        return
    (target / METADATA).delete()
    target.delete()
    for name in sorted(source.files(), key=lambda name: name == METADATA):
        (target / name).write((source / name).read() or b"")
    (source / METADATA).delete()
    source.delete()
