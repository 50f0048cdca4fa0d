"""What is particular to workbooks, Parquet and JSON, and damaged files of each format."""

import gzip
import io
import json
import random
import zipfile
from datetime import date, datetime
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from tests.service.reading.files import (
    accounts,
    columns,
    delimited,
    notices,
    parquet,
    read,
    refused,
    rows_of,
    workbook,
)
from whytree.core.errors import DataError
from whytree.service.datasets.reading import frame_from_rows
from whytree.service.infra.limits import Limits


def test_sheets():
    table = [["a", "b"], [1, 2]]
    content = workbook(notes=[["Read me"]], first=table, second=[["c", "d"], [3, 4]])
    assert "sheet=" in refused(content, "ambiguous_sheet")
    assert columns(content, sheet="Second") == {"c": [3], "d": [4]}
    assert "'first'" in refused(content, "bad_option", sheet="third")
    assert columns(workbook(notes=[["Read me"]], first=table)) == {"a": [1], "b": [2]}


def test_cells_of_a_workbook():
    cells = [1e-12, "#DIV/0!", "n/a", 1.125, "2.5"]
    content = workbook(one=[["x", "y"], *([cell, "a"] for cell in cells)])
    assert columns(content)["x"] == [1e-12, None, None, 1.125, 2.5]
    content = workbook((3, 0), one=[["x", "y"], [1, "a"], [2, "a"], ["tbd", "a"], [3, "a"]])
    assert "row 7: 'tbd'" in refused(content, "not_a_number")


@pytest.mark.parametrize(("top", "left"), [(0, 0), (3, 2)])
def test_a_merged_cell_holds_for_each_of_its_rows(top, left):
    with xlsxwriter.Workbook(content := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write_column(top, left, ["n", 1, 2, 3, 4])
        sheet.write_column(top, left + 1, ["region", None, None, None, "south"])
        sheet.merge_range(top + 1, left + 1, top + 2, left + 1, "north")
    assert columns(content.getvalue())["region"] == ["north", "north", None, "south"]


def with_formulas(*results):
    with xlsxwriter.Workbook(content := io.BytesIO(), {"in_memory": True}) as book:
        book.add_worksheet("notes").write(0, 0, "=1+1")
        sheet = book.add_worksheet("loans")
        sheet.write_row(0, 0, ["debt", "double"])
        for row, result in enumerate(results, 1):
            sheet.write(row, 0, row - 1)
            sheet.write_formula(row, 1, f"=2*A{row + 1}", None, result)
    return content.getvalue()


@pytest.mark.parametrize("placeholder", [0, ""])
def test_formulas_that_were_never_calculated_are_refused(placeholder):
    assert "B2 was never" in refused(
        with_formulas(placeholder, placeholder), "uncalculated_formula"
    )
    assert columns(with_formulas(0, 2))["double"] == [0, 2]


def test_zeros_that_a_spreadsheet_calculated_are_read():
    source, saved = zipfile.ZipFile(io.BytesIO(with_formulas(0))), io.BytesIO()
    with zipfile.ZipFile(saved, "w") as archive:
        for name in source.namelist():
            archive.writestr(name, source.read(name).replace(b' fullCalcOnLoad="1"', b""))
    assert columns(saved.getvalue())["double"] == [0]


def test_a_zipped_file_is_not_called_a_damaged_workbook():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("loans.csv", "a,b\n1,2\n")
    assert "zip archive" in refused(content.getvalue(), "unreadable_file")


def test_an_invalid_row_can_be_skipped_in_every_format():
    table = pl.DataFrame({"x": ["1", "oops", "3", "4"]})
    for content in (table.write_json(), table.write_ndjson(), parquet(table)):
        assert " 2: 'oops'" in refused(content, "not_a_number")
        assert columns(content, skip_lines=[2]) == {"x": [1, 3, 4]}
        refused(content, "empty_table", skip_lines=[1, 2, 3, 4])


def test_types_of_parquet():
    frame = pl.DataFrame(
        {
            "small": pl.Series([0.1], dtype=pl.Float32),
            "money": [Decimal("12.30")],
            "huge": pl.Series([2**64 - 1], dtype=pl.UInt64),
            "grade": pl.Series(["A"], dtype=pl.Categorical),
        }
    )
    assert read(parquet(frame)).frame.rows() == [(0.1, 12.3, str(2**64 - 1), "A")]
    assert "'list'" in refused(parquet(pl.DataFrame({"list": [[1]]})), "unsupported_type")


def arrow_parquet(cells, **options):
    pq.write_table(pa.table({"x": cells}), file := io.BytesIO(), **options)
    return file.getvalue()


def test_the_index_of_a_pandas_frame_is_left_out_unless_it_is_named_or_wanted():
    frame = pd.DataFrame({"age": [30, 40, 50]}, index=[7, 3, 9])
    assert columns(frame.to_parquet()) == {"age": [30, 40, 50]}
    assert notices(frame.to_parquet()) == {("index_skipped", None)}
    assert columns(frame.rename_axis("id").to_parquet())["id"] == [7, 3, 9]
    index = "__index_level_0__"
    assert columns(frame.to_parquet(), known={index: "number"})[index] == [7, 3, 9]


def test_times_of_parquet():
    remote = [datetime(9999, 12, 31), datetime(1, 1, 1)]
    content = arrow_parquet(remote, use_deprecated_int96_timestamps=True, store_schema=False)
    assert columns(content)["x"] == [moment.date() for moment in remote]
    moment = datetime(2024, 1, 31, 22, 15, 1, 500)
    for zone in (None, "+05:30", "-03:30", "+02:00", "Asia/Kolkata"):
        cells = pa.array([moment, None], pa.timestamp("ns", zone))
        assert columns(arrow_parquet(cells))["x"] == [moment, None]


def test_long_decimal_codes_stay_apart():
    codes = [str(10**19 + 1), str(10**19 + 2)]
    for scale in (0, 9):
        cells = pa.array(map(Decimal, codes), pa.decimal128(38, scale))
        assert columns(arrow_parquet(cells))["x"] == codes


@pytest.mark.parametrize(
    ("frequency", "expected"),
    [
        ("Y", 1968),
        ("Q", "1968Q2"),
        ("Q-MAR", "1969Q1"),
        ("M", date(1968, 5, 1)),
        ("W", date(1968, 5, 13)),
        ("D", date(1968, 5, 15)),
        ("h", datetime(1968, 5, 15, 9)),
    ],
)
def test_periods_of_pandas(frequency, expected):
    frame = pd.DataFrame({"x": pd.PeriodIndex(["1968-05-15 09:30", None], freq=frequency)})
    assert columns(frame.to_parquet())["x"] == [expected, None]


def test_nested_objects_become_dotted_names():
    rows = [{"applicant": {"age": 30}, "y": "a"}, {"applicant": None, "y": "b"}]
    rows.append({"applicant.age": 41, "y": "c"})
    expected = {"applicant.age": [30, None, 41], "y": ["a", "b", "c"]}
    assert columns("\n".join(map(json.dumps, rows))) == columns(json.dumps(rows)) == expected
    assert frame_from_rows(rows, Limits()).frame.to_dict(as_series=False) == expected
    assert columns('{"applicant": {"age": 30}}') == {"applicant.age": [30]}
    tagged = '[{"a": {"tags": ["x"], "n": 1}}, {"a": {"tags": [], "n": 2}}]'
    assert (columns(tagged), notices(tagged)) == ({"a.n": [1, 2]}, {("lists_skipped", None)})
    assert "Row 2" in refused('[{"y": 1}, {"a": {"b": 1}, "a.b": 2}]', "duplicate_column")


def test_json():
    rows = [{"age": 1, "y": "a"}, {"Age ": "2", "y": "b", "z": float("nan")}, {"z": 1.5}]
    expected = {"age": [1, 2, None], "y": ["a", "b", None], "z": [None, None, 1.5]}
    assert columns(json.dumps(rows)) == expected
    assert ("names_merged", "age") in notices(json.dumps(rows))
    assert "line 3" in refused('{"a": 1}\n\n{"a": [2]}\n', "nested_value")
    assert "line 2" in refused('{"a": 1}\n{"a": \n'.rstrip(), "invalid_json")
    assert "line 1" in refused('# export\n{"a": 1}\n', "invalid_json")
    assert "Row 1" in refused("[[1, 2]]", "not_a_table")
    refused('[{"a": "\\ud800"}]', "bad_encoding")
    assert columns('[{"a": NaN, "b": 1}, {"a": "x"}]')["a"] == [None, "x"]
    refused("[" * 100_000, "invalid_json")
    refused('[{"a": 1.5}, {"a": 1e999}]', "not_a_number")


@pytest.mark.parametrize(
    "content",
    [
        delimited(rows_of(accounts(8))).encode(),
        gzip.compress(accounts(8).write_csv().encode(), mtime=0),
        accounts(8).write_json().encode(),
        workbook(one=rows_of(accounts(8))),
    ],
    ids=["csv", "gzip", "json", "xlsx"],
)
def test_a_damaged_file_is_read_or_refused_and_never_crashes(content):
    draw = random.Random(0)
    refusals = 0
    for _ in range(30):
        at = draw.randrange(len(content))
        noise = bytes(draw.choices(b'\0\xff\n",;-.0e{', k=draw.randrange(3)))
        try:
            read(content[:at] + noise + content[at + draw.choice([1, 9, 10_000]) :])
        except DataError:
            refusals += 1
    assert refusals > 10
