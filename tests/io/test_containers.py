"""R's files, compression, archives and workbooks; and formats that are only named."""

import bz2
import gzip
import pickle
import struct
import tarfile
import zipfile
from io import BytesIO

import numpy as np
import pytest

import infoshape_dask as isd
from infoshape_dask.io.tables import read_table
from tests.io import samples
from tests.io.samples import (
    FLAT,
    IDS,
    POINTS,
    SHAPES,
    binary,
    check,
    csv,
    notes,
    r_array,
    r_value,
    rda,
    rds,
    tps,
    zipped,
)


def r_frame(table):
    columns = {name: table[name].tolist() for name in table}
    return r_value(columns, **{"class": ["data.frame"], "row.names": [-(2**31), -len(table)]})


def test_a_list_gives_columns_and_links(read):
    study = {
        "land": r_array(),
        "species": r_value([2, 1, -(2**31)], levels=["alba", "nigra"]),
        "size": r_value([3.5, 1.5, 2.5], names=[IDS[2], IDS[0], IDS[1]]),
        "links": np.array([[1, 2], [2, 7]]),
        "other": [1.0, 2.0],
    }
    cohort = read(rda(study=study, unrelated=[4, 5, 6]))
    check(cohort, FLAT, IDS)
    assert cohort["landmark"].values.tolist() == POINTS
    assert set(cohort.data_vars) == {"coordinates", "source_file", "species", "size"}
    assert cohort["species"].values.tolist() == ["nigra", "alba", ""]
    assert cohort["size"].values.tolist() == [1.5, 2.5, 3.5]
    assert cohort.attrs["links"] == [["nose", "eye"], ["eye", "tail base"]]


def test_several_arrays_are_asked_about(read, refused):
    workspace = rda(raw=r_array(), fit={"coords": r_array(FLAT / 2)})
    refused(workspace, r"set `array` to one of: raw, fit\$coords")
    check(read(workspace, array="fit$coords"), FLAT / 2)
    arrays = binary(lambda file: np.savez_compressed(file, flat=FLAT, solid=SHAPES))
    refused(arrays, "set `array` to one of: flat, solid", "a.npz")
    check(read(arrays, "a.npz", array="solid"), SHAPES)


def test_other_forms_in_r(read, refused):
    check(read(rds(dict(zip(IDS, FLAT, strict=True)))), FLAT, IDS)
    check(read(rds(r_frame(samples.long_table()))), FLAT, IDS)
    refused(rds(FLAT.reshape(3, -1)), "set `dim`")
    check(read(rds(FLAT.reshape(3, -1)), dim=2), FLAT)
    refused(rds(np.ones((4, 7, 2))), "use aperm")
    refused(rds([1.0, 2.0]), "holds no array of landmarks")


def test_a_long_sequence_is_not_expanded(refused):
    symbols = (struct.pack(">ii", 2, 1) + samples.r_text(name) for name in ("compact_intseq", "base"))
    kind = b"".join(symbols) + struct.pack(">i", 2) + r_value([13]) + r_value(None)
    refused(rds(struct.pack(">i", 238) + kind + r_value([2e9, 1.0, 1.0]) + r_value(None)), "at once")


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress])
@pytest.mark.parametrize("name", ["flat.tps", "long.csv", "array.npy", "wide.parquet"])
def test_compressed_files_are_read_in_pieces(read, small_pieces, compress, name):
    content, coordinates, _ = samples.ALL[name]
    if name == "flat.tps":
        content, coordinates = content * 20, np.tile(coordinates, (20, 1, 1))
    check(read(compress(content.encode() if isinstance(content, str) else content)), coordinates)


def test_an_archive_is_read_like_a_folder(read):
    files = {f"scans/s{n}.fcsv": samples.fcsv(shape) for n, shape in zip((10, 2, 1), SHAPES, strict=True)}
    files |= {
        "__MACOSX/scans/._s1.fcsv": "\0",
        "scans/README.txt": "1 2\n3 4\n",
        "protocol.txt": "At the tip.\n",
    }
    cohort = read(zipped(files), "scans.zip")
    check(cohort, SHAPES[::-1], ["s1", "s2", "s10"])
    assert "hold no landmarks: protocol.txt" in notes(cohort)


def test_a_folder_gives_each_specimen_once(write):
    write("wings/a.tps.gz", gzip.compress(tps().encode()))
    write("wings/all.zip", zipped({"a.tps": tps()}))
    write("wings/all.rds", rds(r_array()))
    write("wings/b.pp.gz", gzip.compress(f"LM=7\n{samples.lines(FLAT[0])}".encode()))
    check(isd.read_landmarks(write("wings/a.tps", tps()).parent), FLAT[[0, 1, 2, 0]], [*IDS, "b"])


def test_what_unpacks_to_too_much_is_refused(refused, monkeypatch):
    monkeypatch.setattr("infoshape_dask.io.inputs.MAX_BYTES", 10_000)
    for content in gzip.compress(b"1 2\n" * 100_000), zipped({"a.txt": "1 2\n" * 100_000}):
        refused(content, "unpacks to over")


def test_a_sheet_that_repeats_its_cells_without_end(refused):
    with zipfile.ZipFile(BytesIO(samples.BINARY["wide.ods"][0])) as book:
        files = {name: book.read(name) for name in book.namelist()}
    for element, count in ("row", 1_000_000), ("cell", 1000):
        opening, repeat = f"<table:table-{element}", "rows" if element == "row" else "columns"
        repeated = f'{opening} table:number-{repeat}-repeated="{count}"'
        files["content.xml"] = files["content.xml"].replace(opening.encode(), repeated.encode())
    refused(zipped(files), "(at once|not a readable workbook)")


def test_damaged_packing_is_named(refused):
    refused(gzip.compress(tps().encode())[:-20], "is damaged, and cannot be unpacked")
    refused(zipped({"a.tps": tps()})[:-20], "damaged zip archive")


def test_whole_numbers_in_old_workbooks_stay_whole(read):
    check(read(samples.xls(samples.wide_table(ids=[7, 8, 12]))), FLAT, ["7", "8", "12"])


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"\x89HDF\r\n\x1a\n\0\0\x81\x8d", "HDF5"),
        (pickle.dumps(FLAT), "Python pickle"),
        (gzip.compress(tarfile.TarInfo("a.tps").tobuf()), "tar"),
        (zipped({"[Content_Types].xml": "", "word/document.xml": ""}), "Word"),
        (b"# Avizo BINARY-LITTLE-ENDIAN 2.1\n\x81\x8d", "binary Amira"),
        (b"#NEXUS\nbegin data;\n", "NEXUS"),
        (b"\x01\0\x81\x8d\x90\xff\xdc\0\xdc", "not text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_formats_that_are_not_read_are_named(read, content, kind):
    with pytest.raises(isd.InfoshapeError, match=kind) as refusal:
        read(content)
    assert "`" not in str(refusal.value)


def test_tables_of_sliders_and_links(write, refused):
    links = '" Links file\n1 3 2 0\n1 5\n2 7\n3 4\n'
    assert [column.tolist() for column in read_table(write("links.nts", links)).values()] == [
        [1, 2, 3],
        [5, 7, 4],
    ]
    refused(links, "a table of links")
    refused("1,2,3\n2,3,4\n3,4,5\n7,8,9\n", "a table of sliders")


def test_compressed_metadata(read, write):
    table = write(
        "sites.csv.gz", gzip.compress(csv(samples.wide_table()[["id"]].assign(site=list("abc"))).encode())
    )
    assert read(tps(), metadata=table)["site"].values.tolist() == list("abc")
