"""Meshes and point clouds in PLY, STL and OBJ."""

from dataclasses import replace
from io import BytesIO

import numpy as np

from infoshape_dask.extras import require
from infoshape_dask.io.formats import ragged
from infoshape_dask.io.formats.base import Format, Specimens
from infoshape_dask.io.inputs import InputFile

_SUFFIXES = (".ply", ".stl", ".obj")


def read(file: InputFile) -> Specimens:
    """One specimen: points spread evenly over the faces, or the vertices if there are none."""
    from infoshape_dask.geometry.point_sets import on_mesh

    trimesh, content = require("trimesh", "meshes"), BytesIO(file.content())
    try:
        mesh = trimesh.load_scene(content, file.suffix[1:], process=False, skip_materials=True).to_geometry()
        points, faces = np.asarray(mesh.vertices, float), np.asarray(getattr(mesh, "faces", ()))
        if len(faces) and np.isfinite(points).all():
            points = on_mesh(points, faces, file.options.point_sets or ragged.SET_POINTS)
    except Exception as error:  # damage surfaces as any error of the parser
        raise file.fault(f"is damaged, or is not a mesh ({error})") from None
    found = ragged.point_sets(
        file.origin, file.scratch, points, np.array([len(points)]), lambda _: "the mesh"
    )
    return replace(found, ids=[file.location.name.rpartition(".")[0]])


# A binary STL has no signature.
FORMAT = Format(_SUFFIXES, lambda file: file.suffix in _SUFFIXES, read)
