"""How shapes are drawn: the user's wireframe, and which way is up. None of it changes a coordinate."""

from itertools import pairwise
from typing import Annotated

import numpy as np
import xarray as xr
from pydantic import BeforeValidator, Field

from infoshape_dask import schema
from infoshape_dask.analyses.preparation.steps import landmarks
from infoshape_dask.analyses.preparation.steps.landmarks import PLAIN, Rows
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.options import Options, Source

Angles = Annotated[
    tuple[float, ...], BeforeValidator(lambda value: np.atleast_1d(value).tolist()), Field(max_length=3)
]


class Appearance(Options):
    """How figures draw the shapes."""

    links: Annotated[Annotated[str, Source] | Rows | None, PLAIN] = None
    """A wireframe: rows of landmarks to join, as in `[[1, 2], [2, 3, 4]]`, or a file of pairs as geomorph and tpsUtil
    write it. Landmarks go by name or by number from 1."""
    turn: Angles = ()
    """Degrees by which figures turn the shapes anticlockwise. In 3-D, up to three: about z, then y, then x."""
    flip: bool = False
    """Draw the shapes with y downward, as the pixels of a picture are counted."""

    def applied(self, source: xr.Dataset) -> xr.Dataset:
        """A cohort or a result, with the attributes by which figures follow these options."""
        if self.links is not None:
            names = schema.landmark_names(source)
            lines = landmarks.indices(source, self.links, "links", ("from", "to"))
            pairs = [[names[a], names[b]] for line in lines for a, b in pairwise(line)]
            source = source.assign_attrs({schema.LINKS: pairs})
        if self.turn or self.flip:
            source = source.assign_attrs({schema.TURN: self._matrix(source.sizes["axis"]).tolist()})
        return source

    def _matrix(self, dim: int) -> Array:
        if dim == 2 and len(self.turn) > 1:
            raise InfoshapeError("turn: a flat shape turns by one angle")
        matrix = np.diag([1.0, -1.0 if self.flip else 1.0, 1.0][:dim])
        for (first, second), angle in zip(((0, 1), (2, 0), (1, 2)), np.radians(self.turn), strict=False):
            step = np.eye(dim)
            step[first, first] = step[second, second] = np.cos(angle)
            step[first, second], step[second, first] = np.sin(angle), -np.sin(angle)
            matrix = matrix @ step
        return matrix


def turn_of(source: xr.Dataset, dim: int) -> Array:
    """The matrix (d, d) that takes aligned coordinates, from the right, to where they are drawn."""
    matrices = (np.array(source.attrs.get(name, np.eye(dim))) for name in (schema.UPRIGHT, schema.TURN))
    upright, asked = (matrix if matrix.shape == (dim, dim) else np.eye(dim) for matrix in matrices)
    return np.asarray(upright @ asked)
