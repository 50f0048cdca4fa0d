"""Long and odd files give a table or a short refusal, with no other exception.

The long ones are so long that work which grew with their square would never end.
"""

import gzip
import io
import json
import random
from datetime import datetime

import polars as pl
import pytest
import xlsxwriter

from tests.service.reading.files import read
from whytree.core.errors import DataError
from whytree.service.datasets.reading import read_table

FRAGMENTS = [
    *"019.,;-+eE%$()/: \t\"'\n\0\ufeffé٣*^",
    *("NA", "true", "inf", "1e999", "9" * 30, "2026-02-30", "01/02/2026", "T23:59:60Z", "Total"),
]
VALUES = [None, True, 0, -1.5, 2**64, 1e308, float("nan"), float("inf"), "", "\ud800", [], {}]
ACCENTS = "a" + "\u0301" * 200_000 + "\u0316" * 200_000


@pytest.fixture
def reads(tmp_path):
    def reads(content):
        path = tmp_path / "table"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        try:
            said, is_read = [notice.message for notice in read_table(path).notices], True
        except DataError as error:
            said, is_read = [error.message, error.feature or ""], False
        assert all(len(text) < 2000 for text in said)
        return is_read

    return reads


def odd_text(rng):
    return "".join(rng.choices(FRAGMENTS, k=rng.randint(0, 3)))


def odd_rows(rng, odd):
    usual = rng.choices(["1", "2.5", "word", "2026-01-02", "3,5", "true"], k=rng.randint(1, 3))
    names = [odd_text(rng) if rng.random() < 0.2 else f"n{at}" for at in range(len(usual))]
    rows = [[odd() if rng.random() < 0.3 else cell for cell in usual] for _ in range(5)]
    return names, rows


def test_odd_text(reads):
    rng, outcomes = random.Random(0), set()
    for _ in range(100):
        names, rows = odd_rows(rng, lambda: odd_text(rng))
        outcomes.add(reads("\n".join(map(rng.choice(",;\t").join, [names, *rows]))))
    assert outcomes == {True, False}


def test_odd_json(reads):
    rng, outcomes = random.Random(0), set()
    for _ in range(100):
        names, rows = odd_rows(rng, lambda: rng.choice([*VALUES, odd_text(rng)]))
        records = [dict(zip(names, row, strict=True)) for row in rows]
        columns = dict(zip(names, zip(*rows, strict=True), strict=True))
        outcomes.add(reads(json.dumps(rng.choice([records, columns, {"rows": records}, rows]))))
    assert outcomes == {True, False}


def saved(kind):
    frame, file = pl.DataFrame({"n": [1, 2, 3], "word": ["a", "b", None]}), io.BytesIO()
    if kind == "gzip":
        return gzip.compress(frame.write_csv().encode(), mtime=0)
    if kind == "parquet":
        frame.write_parquet(file)
    else:
        with xlsxwriter.Workbook(file) as book:
            book.set_properties({"created": datetime(2026, 1, 1)})
            frame.write_excel(book)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["gzip", "parquet", "xlsx"])
def test_damaged_binary_files(reads, kind):
    rng, file, outcomes = random.Random(0), saved(kind), {True}
    assert reads(file)
    for _ in range(50):
        at = rng.randrange(len(file))
        outcomes.add(reads(file[:at] + rng.randbytes(1) + file[at + 1 :]))
    assert not reads(file[: len(file) // 2])
    assert outcomes == {True, False}


def test_a_workbook_whose_archive_zipfile_cannot_list(reads):
    file = saved("xlsx")
    entry = file.index(b"PK\x01\x02")
    assert not reads(file[: entry + 6] + b"\x6a" + file[entry + 7 :])  # needs zip 10.6
    flagged = file[: entry + 9] + b"\x08" + file[entry + 10 :]  # its name is in UTF-8
    assert not reads(flagged[: entry + 46] + b"\xff" + flagged[entry + 47 :])


@pytest.mark.parametrize(
    "long",
    [*(pump * 500_000 + "x" for pump in ("1", " ", "1,", "(", "'", '"')), ACCENTS],
    ids=lambda long: ascii(long[:2]),
)
def test_long_cells_and_names(reads, long):
    reads(f"a;b\n1;2\n{long};3\n")
    reads(f"{long};b\n1;2\n")
    reads(json.dumps([{"a": "1"}, {"a": long}, {"a": long.upper() + " "}]))
    assert not reads(json.dumps([{long + "x" * 500: 1}]))


def test_many_columns_are_matched_to_many_names():
    names = [f"Column {at}" for at in range(300)]
    known = {name.lower().replace(" ", "_"): "number" for name in names}
    table = read(",".join(names) + "\n" + ",".join("1" * 300) + "\n", known=known)
    assert table.frame.columns == list(known)
