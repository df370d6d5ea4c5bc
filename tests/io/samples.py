"""One small cohort, written in every format by code that shares nothing with the readers."""

import io
import json

import numpy as np
import pandas as pd

IDS = ["007", "Müller 2", "wing,3"]
SHAPES = np.random.default_rng(0).uniform(1, 90, (3, 7, 3)).round(2)
FLAT = SHAPES[..., :2]


def lines(points, between=" "):
    return "".join(between.join(map(str, point)) + "\n" for point in points)


def tps(shapes=FLAT, ids=IDS, extra=""):
    key = "LM3" if shapes.shape[2] == 3 else "LM"
    return "".join(
        f"{key}={len(shape)}\n{lines(shape)}ID={name}\n{extra}"
        for shape, name in zip(shapes, ids, strict=True)
    )


def long_table(shapes=FLAT, ids=IDS):
    count, landmarks, dim = shapes.shape
    keys = {"specimen": np.repeat(ids, landmarks), "landmark": np.tile(np.arange(1, landmarks + 1), count)}
    return pd.DataFrame(keys | dict(zip("xyz", shapes.reshape(-1, dim).T, strict=False)))


def wide_table(shapes=FLAT, ids=IDS, heading="{axis}{number}"):
    count, landmarks, dim = shapes.shape
    names = [heading.format(axis=axis, number=n + 1) for n in range(landmarks) for axis in "xyz"[:dim]]
    return pd.DataFrame({"id": ids} | dict(zip(names, shapes.reshape(count, -1).T, strict=True)))


def csv(table, **options):
    return table.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def binary(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def nts(shapes=SHAPES):
    labels = "\n".join(IDS)
    return f"'skulls\n1 3L {shapes[0].size} 1 9999 Dim=3\n\n{labels}\n\n" + "\n".join(map(lines, shapes))


def morphologika(shapes=SHAPES):
    names, points = "\n".join(IDS), "".join(f"'#{n}\n{lines(shape)}" for n, shape in enumerate(shapes))
    return (
        f"[Individuals]\n3\n[landmarks]\n7\n[dimensions]\n3\n[groups]\nnorth 1 south 2\n[names]\n{names}\n"
        f"[labels]\nsex age\n[labelvalues]\nf 3\nm 4\nf 5\n[rawpoints]\n{points}[wireframe]\n1 2\n"
    )


def fcsv(shape=SHAPES[0], frame="LPS", statuses="2222222"):
    rows = (
        f"{n},{x},{y},{z},0,0,0,1,1,1,0,F-{n + 1},,,{status},0\n"
        for n, ((x, y, z), status) in enumerate(zip(shape, statuses, strict=True))
    )
    return (
        f"# Markups fiducial file version = 5.6\n# CoordinateSystem = {frame}\n"
        "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n" + "".join(rows)
    )


def markups(shape=SHAPES[0], frame="LPS", undefined=(), curve=(), unit="mm"):
    def markup(kind, points):
        placed = [
            {
                "label": f"F-{n + 1}",
                "position": list(point),
                "positionStatus": "undefined" if n in undefined else "defined",
            }
            for n, point in enumerate(points)
        ]
        return {"type": kind, "coordinateSystem": frame, "coordinateUnits": unit, "controlPoints": placed}

    return json.dumps({"markups": [markup("Curve", curve), markup("Fiducial", shape)]}, indent=1)


def picked(shape=SHAPES[0], names="abcdefg", inactive=""):
    points = "".join(
        f' <point z="{z}" name="{name}" x="{x}" active="{int(name not in inactive)}" y="{y}"/>\n'
        for name, (x, y, z) in zip(names, shape, strict=True)
    )
    return f"<!DOCTYPE PickedPoints>\n<PickedPoints>\n{points}</PickedPoints>\n"


def dlib(shapes=FLAT):
    def parts(shape):
        return "".join(
            f"<part name='{n:02}' x='{x}' y='{y}'/>\n" for n, (x, y) in reversed(list(enumerate(shape)))
        )

    images = "".join(
        f"<image file='faces/{name}'><box top='1'>\n{parts(shape)}</box><box ignore='1'/></image>\n"
        for name, shape in zip(IDS, shapes, strict=True)
    )
    return (
        f"<?xml version='1.0' encoding='ISO-8859-1'?>\n<dataset>\n<images>\n{images}</images>\n</dataset>\n"
    )


def stereomorph(shape=FLAT[0], kept=range(7), scaled=True):
    def matrix(name, rows, named="TRUE"):
        text = "".join("\t\t" + "\t".join(map(str, row)) + "\n" for row in rows)
        attributes = f"rownames={named} colnames=FALSE nrow={len(rows)} ncol=2 as.numeric=TRUE"
        return f"\t<{name} type=matrix {attributes} >\n{text}\t</{name}>\n"

    text = matrix("landmarks.pixel", [(f"LM {n + 1}", *shape[n] * 4) for n in kept])
    if scaled:
        text += matrix("landmarks.scaled", [(f"LM {n + 1}", *shape[n]) for n in kept])
        text += f"<curves.scaled type=list>\n{matrix('brow', [(1, 2), (3, 4)], 'FALSE')}</curves.scaled>\n"
    unit = "<scaling.units type=vector names=FALSE length=1 as.numeric=FALSE >mm</scaling.units>"
    return f"<shapes type=list>\n\t{unit}\n{text}</shapes>\n"


def idav(shape=SHAPES[0]):
    return "Version 1.0\n7\n" + lines([(f"S{n:03}", *point) for n, point in enumerate(shape)], "  ")


# For each file name: its content, its coordinates, and its ids if it has any.
TEXT = {
    "flat.tps": (tps(), FLAT, IDS),
    "solid.tps": (tps(SHAPES), SHAPES, IDS),
    "skulls.dta": (nts(), SHAPES, IDS),
    "morphologika.txt": (morphologika(), SHAPES, IDS),
    "points.fcsv": (fcsv(), SHAPES[:1], None),
    "points.mrk.json": (markups(), SHAPES[:1], None),
    "points.pp": (picked(), SHAPES[:1], None),
    "idav.pts": (idav(), SHAPES[:1], None),
    "ibug.pts": (f"version: 1\nn_points:  7\n{{\n{lines(FLAT[0])}}}\n", FLAT[:1], None),
    "shapes.txt": (stereomorph(), FLAT[:1], None),
    "faces.xml": (dlib(), FLAT, IDS),
    "long.csv": (csv(long_table()), FLAT, IDS),
    "long.tsv": (csv(long_table(SHAPES), sep="\t"), SHAPES, IDS),
    "wide.csv": (csv(wide_table(SHAPES)), SHAPES, IDS),
}
BINARY = {
    "array.npy": (binary(lambda file: np.save(file, SHAPES)), SHAPES, None),
    "long.xlsx": (binary(lambda file: long_table().to_excel(file, index=False)), FLAT, IDS),
    "wide.xlsx": (binary(lambda file: wide_table().to_excel(file, startrow=2, startcol=1)), FLAT, IDS),
    "long.parquet": (binary(long_table().to_parquet), FLAT, IDS),
    "wide.parquet": (binary(wide_table(SHAPES).set_index("id").to_parquet), SHAPES, IDS),
}
ALL = TEXT | BINARY


def check(cohort, coordinates, ids=None):
    np.testing.assert_array_equal(cohort["coordinates"].values, coordinates, strict=True)
    if ids is not None:
        assert cohort["specimen"].values.tolist() == list(ids)


def notes(cohort):
    return "\n".join(cohort.attrs.get("notes", []))
