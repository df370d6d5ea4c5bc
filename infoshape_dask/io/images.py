"""Image files as arrays of pixels."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.location import Location

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")


def read_image(location: Location) -> NDArray[Any]:
    """Pixels (rows, columns, channels). Grey levels keep their depth, and colours become RGB or RGBA."""
    content = location.read()
    if content is None:
        raise InfoshapeError(f"{location} does not exist")
    with opened(content, str(location)) as image:
        grey = image.getbands() in (("L",), ("I",), ("F",))
        pixels = np.asarray(
            image if grey else image.convert("RGBA" if image.has_transparency_data else "RGB")
        )
    return np.atleast_3d(pixels.astype(pixels.dtype.newbyteorder("="), copy=False))


@contextmanager
def opened(content: bytes, name: str) -> Iterator[Image.Image]:
    """The image in a file's `content`. A fault in decoding it is an error that gives its `name`."""
    try:
        with Image.open(BytesIO(content), formats=_FORMATS) as image:
            yield image
    except InfoshapeError:
        raise
    except Image.DecompressionBombError as error:
        raise InfoshapeError(f"{name} is too large: {error}") from None
    except (OSError, ValueError, SyntaxError):
        raise InfoshapeError(
            f"{name} is damaged, or is not an image of at most 32 bits in {', '.join(_FORMATS)}"
        ) from None


def image_file(pixels: NDArray[Any]) -> tuple[str, bytes]:
    """The ending and the content of a file that holds what `read_image` gave without loss."""
    ending, kind = (".png", "PNG") if pixels.dtype.kind == "u" else (".tif", "TIFF")
    content = BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(content, kind)
    return ending, content.getvalue()
