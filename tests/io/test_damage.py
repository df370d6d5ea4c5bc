"""Damaged and oversized files give a cohort or a message, never another error."""

import random
import zipfile
from contextlib import suppress

import numpy as np
import pytest

import infoshape_dask as isd
from tests.io import samples
from tests.io.samples import ALL, binary

PIECES = [b"", b"9" * 30, b"NA", b"\xff", *(mark.encode() for mark in "\n\r\0\"',;\t =-.0<[x²")]


def damaged(content, rng):
    for _ in range(rng.choice([1, 1, 2, 5])):
        start = rng.randrange(min(len(content), rng.choice([80, len(content)])) + 1)
        stop = start + rng.choice([0, 1, 1, 3, 40])
        middle = rng.choice(
            [rng.choice(PIECES), rng.choice(PIECES), rng.randbytes(1), content[start:stop] * 2]
        )
        content = content[:start] + (middle + content[stop:] if rng.random() < 0.85 else b"")
    return content


@pytest.mark.parametrize("rounds", [60, pytest.param(2000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ALL)
def test_truncated_and_mutated_files(read, name, rounds):
    content, rng = ALL[name][0], random.Random(name)
    for _ in range(rounds):
        with suppress(isd.InfoshapeError):
            options = rng.choice([{}, {}, {"dim": 2}, {"curve_points": True}])
            cohort = read(
                damaged(content.encode() if isinstance(content, str) else content, rng), name, **options
            )
            assert cohort.sizes["axis"] in (2, 3)
            assert not np.isinf(cohort["coordinates"]).any()
            assert cohort.indexes["specimen"].is_unique
            assert cohort.indexes["landmark"].is_unique


@pytest.mark.parametrize(
    "content",
    [
        "LM=1000000000\n1 2\n",
        "LM=0\nCURVES=1\nPOINTS=1000000000\n1 2\n",
        '" wings\n1 1 2000000000 0\n1 2\n',
        "[individuals]\n1\n[landmarks]\n1000000000\n[dimensions]\n2\n[rawpoints]\n1 2\n",
        "version: 1\nn_points: 1000000000\n{\n1 2\n}\n",
        "Version 1.0\n1000000000\nS000 1 2 3\n",
    ],
)
def test_a_billion_landmarks(refused, content):
    refused(content, "the limit is")


def test_npy_header_larger_than_its_file(refused):
    header = {"descr": "<f8", "fortran_order": False, "shape": (1, 10**9, 2)}
    refused(binary(lambda file: np.lib.format.write_array_header_1_0(file, header)), "too short")


@pytest.mark.parametrize("root", ["PickedPoints", "dataset"])
def test_xml_entities(refused, root):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    refused(f'<!DOCTYPE {root} [<!ENTITY e0 "x">{entities}]>\n<{root}>&e10;</{root}>', "XML entities")


def test_deeply_nested_json(refused):
    refused('{"markups": ' + "[" * 100_000, "not valid JSON")


def test_too_much_to_hold_at_once(refused, monkeypatch, small_pieces):
    def bomb(file):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("xl/workbook.xml", " " * 100_000)

    monkeypatch.setattr("infoshape_dask.io.inputs.MAX_BYTES", 10_000)
    for content in binary(bomb), samples.picked() + " " * 20_000, "1," * 20_000:
        refused(content, "at once")


def test_a_column_of_landmarks_that_never_repeats(refused):
    refused("id,landmark,x,y\n" + "".join(f"s{n},{n},1,2\n" for n in range(5000)), "share few landmark names")
