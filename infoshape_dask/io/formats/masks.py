"""Binary and label images: an outline for each object."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.io.formats.base import Format, Specimens
from infoshape_dask.io.formats.ragged import IN_PIECES, OUTLINE_POINTS
from infoshape_dask.io.inputs import InputFile, Origin
from infoshape_dask.io.numerals import as_text

if TYPE_CHECKING:
    from infoshape_dask.geometry.masks import Indices, Pieces

_SIGNATURES = (b"\x89PNG", b"II*\0", b"MM\0*", b"II+\0", b"\xff\xd8\xff")
_SPECK = 3  # pixels


def read(file: InputFile) -> Specimens:
    """One specimen for each object. Its id is the file's name and its label, or the name alone for a silhouette."""
    from infoshape_dask.io.images import opened

    with opened(file.content(), file.origin.name) as image:
        if getattr(image, "n_frames", 1) > 1:
            raise file.fault("holds a stack of images: save each plane as a file of its own")
        pixels = np.asarray(image if len(image.getbands()) == 1 else image.convert("RGBA"))
    return traced(file.origin, _packed(pixels) if pixels.ndim == 3 else pixels)


def traced(origin: Origin, pixels: NDArray[Any]) -> Specimens:
    """The objects of an image (rows, columns). In one of two values each piece is an object; otherwise each value."""
    from infoshape_dask.geometry import polylines

    pieces, binary = _pieces(pixels)
    objects, parted = (np.arange(len(pieces.area)), 0) if binary else _largest(origin, pieces)
    box, options = pieces.box[objects], origin.options
    cut = (box[:, :2] == 0).any(axis=1) | (box[:, 2:] == pixels.shape).any(axis=1)
    small = ~cut & (pieces.area[objects] < options.smallest_area)
    chosen, size = objects[~cut & ~small], options.outlines or OUTLINE_POINTS
    coordinates = np.empty((len(chosen), size, 2), np.float32)
    for places, points, bounds in pieces.contours(chosen):
        coordinates[places] = polylines.outlines(polylines.smoothed(points, bounds), bounds, size)
    labels = chosen + 1 if binary else pieces.value[chosen].astype(np.int64)
    image = origin.name.rpartition("/")[2]
    stem, (rows, columns) = image.rpartition(".")[0] or image, pieces.centroid[chosen].round(2).T
    measures = {"label": labels, "centre_row": rows, "centre_column": columns, "area": pieces.area[chosen]}
    too_small = f"objects left out, as they have under {options.smallest_area} pixels (`smallest_area`)"
    return Specimens(
        coordinates,
        ids=[stem] if binary and len(chosen) == 1 else [f"{stem}_{label}" for label in labels.tolist()],
        columns={"image": [image] * len(chosen)}
        | {name: as_text(values) for name, values in measures.items()},
        curves=[size],
        sampling="closed",
        tallies={
            "objects left out, as they touch the image's border": int(cut.sum()),
            too_small: int(small.sum()),
            IN_PIECES: parted,
        },
    )


def _packed(colours: NDArray[np.uint8]) -> NDArray[np.int32]:
    """Each colour as a number, or each grey as its level. The background, 0, is the usual colour of the border."""
    red, green, blue, opacity = np.moveaxis(colours.astype(np.int32), 2, 0)
    grey = (red == green).all() and (red == blue).all()
    values = np.where(opacity > 0, red if grey else red << 16 | green << 8 | blue, -1)
    background = 0 if grey and opacity.all() else _usual_at_border(values)
    return np.where(values == background, 0, np.where(values == 0, 1 << 24, values))


def _usual_at_border(pixels: NDArray[Any]) -> Any:
    values, counts = np.unique(
        np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]]), return_counts=True
    )
    return values[counts.argmax()]


def _pieces(pixels: NDArray[Any]) -> tuple["Pieces", bool]:
    """The pieces, and whether the image is binary. A silhouette may be dark on light."""
    from infoshape_dask.geometry.masks import Pieces

    pieces = Pieces.of(pixels)
    shades = len(np.unique(pieces.value)) + (pieces.area.sum() < pixels.size)
    if shades <= 2 and (background := _usual_at_border(pixels)) != 0:
        pieces = Pieces.of(pixels != background)
    return pieces, bool(shades <= 2)


def _largest(origin: Origin, pieces: "Pieces") -> tuple["Indices", int]:
    """Each label's largest piece, and how many labels have others. The shades of a photograph lie scattered."""
    order = np.lexsort((-pieces.area, pieces.value))
    _, starts, counts = np.unique(pieces.value[order], return_index=True, return_counts=True)
    largest, totals = pieces.area[order[starts]], np.add.reduceat(pieces.area[order], starts)
    if (pieces.value % 1 != 0).any() or np.median(largest / totals) < 0.5 or np.median(largest) <= _SPECK:
        raise origin.fault(
            f"is not a mask: its {len(starts):,} shades are not one object each. Segment a photograph first, and "
            "threshold a mask that has soft edges, or a value for each class"
        )
    return order[starts], int(np.count_nonzero(counts > 1))


FORMAT = Format((".png", ".tif", ".tiff"), lambda file: file.head.startswith(_SIGNATURES), read)
