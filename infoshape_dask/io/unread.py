"""Kinds of file that are known but not read as landmarks, so that a message can name them."""

import re

_AS_CSV = "save it as CSV"
_BINARY = {
    rb"MATLAB \d": "is a MATLAB file, which is not read; write its array as CSV with writematrix",
    rb"\x89HDF\r\n": "is an HDF5 file, which is not read; DeepLabCut and SLEAP can export theirs as CSV",
    rb"CDF[\x01\x02\x05]": f"is a netCDF file, which is not read; {_AS_CSV} or Zarr",
    rb"\x80[\x02-\x05]": f"is a Python pickle, which is not read since it can run code; {_AS_CSV} or .npy",
    rb"ARROW1\0|FEA1": "is a Feather file, which is not read; save it as Parquet",
    rb"SQLite format 3": f"is an SQLite database, which is not read; {_AS_CSV}",
    rb"\$FL[23]@": f"is an SPSS file, which is not read; {_AS_CSV}",
    rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\0": f"is a Stata file, which is not read; {_AS_CSV}",
    rb"\xac\xed\0\x05": "is a Java program's project, such as MorphoJ's; export its dataset as text",
    rb"%PDF-": "is a PDF document, not a landmark file",
    rb"\x89PNG|\xff\xd8\xff|II[*+]\0|MM\0[*+]|GIF8[79]a|BM.{4}\0{4}": "is an image, not a landmark file",
    rb"NRRD000|.{128}DICM|.{344}n[+i]1\0": "is a scan (NRRD, DICOM or NIfTI), not a landmark file",
    rb"7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd|.{257}ustar[\0 ]": (
        "is a tar, 7z, rar or zstd archive, which is not read; unpack it, or use zip or gzip"
    ),
    rb"# (AmiraMesh|Avizo)[ \w]* BINARY": "is a binary Amira file, which is not read; save the landmarks as ASCII",
    rb"ply\r?\nformat binary": "is a PLY mesh, not a landmark file",
}
_TEXT = {
    rb"(?m)^\s*(xread\b|&\s*\[\s*landmark)": "is a TNT matrix, which is not read; use the TPS file it was made of",
    rb"\A\s*#NEXUS": "is a NEXUS file, which is not read",
    rb"\Aply\r?\n": "is a PLY mesh, not a landmark file",
    rb"(?m)^\s*facet normal ": "is an STL mesh, not a landmark file",
    rb"(?m)^v( +[-+.\deE]+){3,6}\s*\nv ": "is an OBJ mesh, not a landmark file",
    rb"\A(# vtk DataFile|#VRML|C?OFF\r?\n)": "is a VTK, VRML or OFF mesh, not a landmark file",
    rb"<\w*MorphoJ": "is a MorphoJ project, which is not read; export its dataset as text",
    rb"\A(\w[\w.]* *<-\s*)?structure\(": "is R source code, which is not read; save the array with saveRDS",
}


def binary_kind(head: bytes) -> str | None:
    """What to say of a binary file that begins so, if it is of a known kind."""
    return next((cause for pattern, cause in _BINARY.items() if re.match(pattern, head, re.DOTALL)), None)


def kind(head: bytes) -> str | None:
    """As `binary_kind`, for text too."""
    texts = (cause for pattern, cause in _TEXT.items() if re.search(pattern, head[: 1 << 12], re.IGNORECASE))
    return binary_kind(head) or next(texts, None)
