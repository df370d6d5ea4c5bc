"""One small cohort, written in every format by code that shares nothing with the readers."""

import gzip
import io
import json
import lzma
import re
import struct
import zipfile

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


def nts(shapes=SHAPES, ids=IDS):
    labels = "\n".join(ids)
    return f"'skulls\n1 {len(ids)}L {shapes[0].size} 1 9999 Dim=3\n\n{labels}\n\n" + "\n".join(
        map(lines, shapes)
    )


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


def dlib(shapes=FLAT, ids=IDS):
    def parts(shape):
        return "".join(
            f"<part name='{n:02}' x='{x}' y='{y}'/>\n" for n, (x, y) in reversed(list(enumerate(shape)))
        )

    images = "".join(
        f"<image file='faces/{name}'><box top='1'>\n{parts(shape)}</box><box ignore='1'/></image>\n"
        for name, shape in zip(ids, shapes, strict=True)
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
    return f"Version 1.0\n{len(shape)}\n" + lines(
        [(f"S{n:03}", *point) for n, point in enumerate(shape)], "  "
    )


POINTS = ["nose", "eye", "ear", "neck", "jaw", "cheek", "tail base"]


def amira(shape=SHAPES[0]):
    return (
        f'# Avizo 3D ASCII 2.0\n\ndefine Markers {len(shape)}\n\nParameters {{\n  ContentType "LandmarkSet"\n}}\n\n'
        f"Markers {{ float[3] Coordinates }} @1\n\n# Data section follows\n@1\n{lines(shape)}"
    )


def checkpoint(shape=SHAPES[0], states="NNNNNNN", names=POINTS):
    rows = lines(
        (f"{n}:", 0, state, "0x48", *point, 0, 0, 1, f'"{name}"', -1, -1)
        for n, (point, name, state) in enumerate(zip(shape, names, states, strict=True))
    )
    return (
        'Version 6\nStratovan Checkpoint (TM)\n\n[Surface Information]\n0: -31 "" 200 200 200\n\n[Landmarks]\n'
        f"NumberOfPoints: {len(shape)}\nUnits: mm\n{rows}\n[SinglePoints]\n0: 0 0 1\n\n[Image Stack]\nUnits: um\n"
    )


def scored(shapes, scores):
    return np.dstack([shapes, np.broadcast_to(scores, shapes.shape[:2])])


def deeplabcut(shapes=FLAT, scores=0.9, animals=(), index=None, names=POINTS):
    """As the program saves it, with pandas. The animals of one frame follow each other in `shapes`."""
    levels = {
        "scorer": ["net"],
        "individuals": list(animals),
        "bodyparts": names,
        "coords": ["x", "y", "likelihood"],
    }
    levels = {name: values for name, values in levels.items() if len(values)}
    columns = pd.MultiIndex.from_product(list(levels.values()), names=list(levels))
    return pd.DataFrame(scored(shapes, scores).reshape(-1, len(columns)), index, columns)


def sleap(shapes=FLAT, scores=0.3, tracks=("a", "b", "a"), frames=(0, 0, 1), points=POINTS):
    names = [f"{point}.{field}" for point in points for field in ("x", "y", "score")]
    keys = {"track": tracks, "frame_idx": frames, "instance.score": 0.8}
    return pd.DataFrame(
        keys | dict(zip(names, scored(shapes, scores).reshape(len(shapes), -1).T, strict=True))
    )


def coco(shapes=FLAT, visible=2, images=(0, 1, 2), kinds=(1, 1, 1), ids=IDS, names=POINTS):
    points = scored(shapes, visible).reshape(len(shapes), -1).tolist()
    return {
        "images": [{"id": n, "file_name": name} for n, name in enumerate(ids)],
        "annotations": [
            {"id": n, "image_id": image, "category_id": kind, "keypoints": own}
            for n, (own, image, kind) in enumerate(zip(points, images, kinds, strict=True))
        ],
        "categories": [
            {"id": 1, "name": "mouse", "keypoints": names, "skeleton": [[1, 2], [2, 7]]},
            {"id": 2, "name": "fly", "keypoints": list("abcdefg")},
        ],
    }


def viewbox(shapes=SHAPES, ids=IDS, names=POINTS):
    labels = [f"{axis} {point}" for point in names for axis in "XYZ"[: shapes.shape[2]]]
    return pd.DataFrame(shapes.reshape(len(ids), -1).T, pd.Index(labels, name="Name"), ids).reset_index()


def r_value(value, **attributes):
    """R's serialization (R Internals, section 1.8) of None, a dict, a tuple (as a list), text or numbers."""
    if value is None:
        return struct.pack(">i", 254)
    if isinstance(value, bytes):  # serialized already
        return value
    if isinstance(value, dict):
        return r_value(tuple(value.values()), names=list(value), **attributes)
    if isinstance(value, tuple):
        kind, count, body = 19, len(value), b"".join(map(r_value, value))
    elif (array := np.asarray(value)).dtype.kind == "U":
        kind, count, body = 16, len(array), b"".join(map(r_text, array))
    else:
        kind, stored = (14, ">f8") if array.dtype.kind == "f" else (13, ">i4")
        count, body = array.size, array.astype(stored).tobytes("F")
        attributes |= {"dim": list(array.shape)} if array.ndim > 1 else {}
    return (
        struct.pack(">ii", kind | 512 * bool(attributes), count)
        + body
        + (r_pairs(attributes) if attributes else b"")
    )


def r_text(text):
    return struct.pack(">ii", 9 | 8 << 12, len(text.encode())) + text.encode()


def r_pairs(named):
    pairs = (struct.pack(">ii", 1026, 1) + r_text(name) + r_value(value) for name, value in named.items())
    return b"".join(pairs) + r_value(None)


def r_array(shapes=FLAT, ids=IDS):
    return r_value(shapes.transpose(1, 2, 0), dimnames=(POINTS, None, ids))


def rds(value):
    return b"X\n" + struct.pack(">iii", 2, 262658, 131840) + r_value(value)


def rda(**objects):
    return b"RDX2\n" + rds(r_pairs(objects))


def zipped(files):
    def write(file):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)

    return binary(write)


def xls(table):
    import xlwt

    sheet = (book := xlwt.Workbook()).add_sheet("wings")
    for row, cells in enumerate([table.columns, *table.to_numpy().tolist()]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    return binary(book.save)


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
    "old shapes.txt": (re.sub(r" type=list(?=>\n\t<sc)| n(row|col)=\d+", "", stereomorph()), FLAT[:1], None),
    "skull.landmarkAscii": (amira(), SHAPES[:1], None),
    "skull.ckpt": (checkpoint(), SHAPES[:1], None),
    "coco.json": (json.dumps(coco(), indent=1), FLAT, IDS),
    "deeplabcut.csv": (csv(deeplabcut(), index=True), FLAT, "012"),
    "mice.csv": (csv(deeplabcut(animals="abc"), index=True), FLAT, ["0_a", "0_b", "0_c"]),
    "sleap.csv": (csv(sleap()), FLAT, ["0_a", "0_b", "1_a"]),
    "viewbox.csv": (csv(viewbox()), SHAPES, IDS),
    "imagej.csv": (
        " ,Label,X,Y\n"
        + lines(
            [(n + 1, f"w{n // 7}.jpg:00{n:02}-0120", *at) for n, at in enumerate(FLAT.reshape(-1, 2))], ","
        ),
        FLAT,
        ["w0.jpg", "w1.jpg", "w2.jpg"],
    ),
    "blocks.txt": ("\n".join(map(lines, FLAT)), FLAT, None),
    "long.csv": (csv(long_table()), FLAT, IDS),
    "long.tsv": (csv(long_table(SHAPES), sep="\t"), SHAPES, IDS),
    "wide.csv": (csv(wide_table(SHAPES)), SHAPES, IDS),
}
BINARY = {
    "array.npy": (binary(lambda file: np.save(file, SHAPES)), SHAPES, None),
    "array.rds": (gzip.compress(rds(r_array()), mtime=0), FLAT, IDS),
    "plain.rda": (rda(wings={"land": r_array(SHAPES), "site": list("abc")}), SHAPES, IDS),
    "flat.tps.xz": (lzma.compress(tps().encode()), FLAT, IDS),
    "wings.zip": (zipped({"wings/a.tps": tps()}), FLAT, IDS),
    "wide.xls": (xls(wide_table()), FLAT, IDS),
    "wide.ods": (binary(lambda file: wide_table().to_excel(file, index=False, engine="odf")), FLAT, IDS),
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
