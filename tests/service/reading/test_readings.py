"""A column's reading gives each of its cells the value that the upload gave it."""

import random
from contextlib import suppress
from datetime import UTC, datetime

import polars as pl
import pytest

from tests.service.reading.files import accounts, delimited, one_column, parquet, read, workbook
from tests.service.reading.spellings import SPELLINGS, spelled_table
from whytree.core.data.features import Feature
from whytree.core.data.reading import Reading
from whytree.core.errors import DataError
from whytree.service.datasets.packing import kind_of


def feature_of(table, name="x"):
    column = table.frame[name]
    labels = tuple(column.drop_nulls().unique()) if column.dtype == pl.String else ()
    has_time, reading = column.dtype == pl.Datetime, table.readings.get(name)
    return Feature(name, kind_of(column.dtype), labels, has_time=has_time, reading=reading)


def meant(feature, cell):
    value = feature.clean(cell)
    if feature.kind != "date" or value is None:
        return value
    moment = datetime.fromisoformat(value).replace(tzinfo=None)
    return moment if feature.has_time else moment.date()


@pytest.mark.parametrize("name", SPELLINGS)
def test_the_upload_and_its_reading_give_the_values_that_were_written(name):
    values, cells, options = spelled_table(random.Random(name), [name], 150)
    rows = [[name, "y"], *([cell, "a"] for cell in cells[name])]
    table = read(delimited(rows, delimiter=";"), **options)
    assert table.frame[name].to_list() == values[name]
    feature = feature_of(table, name)
    for cell, value in zip(cells[name], values[name], strict=True):
        if SPELLINGS[name].is_ambiguous(cell):
            with pytest.raises(DataError, match="could be"):
                feature.clean(cell)
            continue
        assert meant(feature, cell) == value
        clean = feature.clean(cell)
        assert feature.clean(clean) == feature.clean(feature.write(clean)) == clean


def test_they_agree_on_mangled_cells_too():
    """Whatever the upload accepts, its reading reads alike or finds ambiguous."""
    draw, compared = random.Random(0), 0
    for name in [*SPELLINGS] * 5:
        _, cells, options = spelled_table(draw, [name], 30)
        cell = cells[name][-1]
        at = draw.randrange(len(cell))
        cells[name][-1] = cell = cell[:at] + draw.choice([*"0129.,- ", ""]) + cell[at + 1 :]
        with suppress(DataError):
            rows = [[name, "y"], *([cell, "a"] for cell in cells[name])]
            table = read(delimited(rows, delimiter=";"), **options)
            assert meant(feature_of(table, name), cell) == table.frame[name][-1], cell
            compared += 1
    assert compared > 50


GERMAN, RATES = ["800", "4.500", "2,5"], ["13.5%", "7%"]
ZONED = ["2024-01-31T10:00:00+02:00"]


@pytest.mark.parametrize(
    ("cells", "options", "sent", "expected"),
    [
        (["1", "-9"], {"missing": ["-9"]}, [-9, -9.0, "-9", "-9.00", None], None),
        (GERMAN, {}, ["4500", "4.500,00", "4 500", 4500], 4500),
        (GERMAN, {}, ["4.5", "4,5", "4,500", 4.5], 4.5),
        (RATES, {}, ["13.5%", "13.5 %", 0.135], 0.135),
        (RATES, {}, [13.5], 13.5),
        (RATES, {}, ["0", "0%"], 0),
        (["$1,200.50"], {}, ["$1,200.50", "1,200.50", "1200.5"], 1200.5),
        (["01/20/2025"], {}, ["02/01/2025", "2025-02-01", "1 Feb 2025"], "2025-02-01"),
        (["Dec-2011"], {}, ["Mar-2031", "2031-03", "2031-03-01"], "2031-03-01"),
        (["Acme Inc", "Acme Inc", "Acme Inc."], {}, ["Acme Inc.", "ACME  INC."], "Acme Inc"),
        (["1.0", "2.0", ""], {"types": {"x": "category"}}, [1, 1.0, "1", "1.0"], "1.0"),
        (["1.0", "1.00"], {"types": {"x": "category"}}, [1], "1"),
        (["yes", "no"], {"types": {"x": "boolean"}}, ["yes", "Y", True, 1], True),
        (ZONED, {}, [*ZONED, datetime(2024, 1, 31, 8, tzinfo=UTC)], "2024-01-31T08:00:00+00:00"),
        (["2024-01-31T7:50:00"], {}, ["2024-01-31T7:50:00"], "2024-01-31T07:50:00"),
        (ZONED, {}, ["2024-01-31"], "2024-01-31T00:00:00+00:00"),
        (["2024-01-31T19:00:00-05:00"], {}, ["2024-01-31T19:00:00-05:00"], "2024-02-01"),
    ],
)
def test_what_a_request_means(cells, options, sent, expected):
    feature = feature_of(read(one_column(*cells), **options))
    assert [feature.clean(value) for value in sent] == [expected] * len(sent)


@pytest.mark.parametrize(
    ("cells", "sent", "code"),
    [
        (GERMAN, "4.500", "ambiguous_value"),
        (GERMAN, "1,250.5", "wrong_type"),
        (RATES, "13.5", "ambiguous_value"),
        (RATES, "0.135", "ambiguous_value"),
        (RATES, "1" * 100_000, "ambiguous_value"),
        (["$5", "$7"], "$1,200", "ambiguous_value"),
        (["$5", "$7"], "€5", "wrong_type"),
        (["70 kg", "81.5 kg"], "70 lb", "wrong_type"),
        (["70 kg", "81.5 kg"], "7²", "wrong_type"),
        (["31 Jan 2024"], "01/02/2024", "ambiguous_value"),
        (["31/01/2024"], "01/02/24", "ambiguous_value"),
        (["31/01/2024"], "Dec-11", "wrong_type"),
        (["31/01/24", "14/02/24"], "01/02/56", "ambiguous_value"),
        (ZONED, "2024-01-31T10:00", "ambiguous_value"),
        (ZONED, datetime(2024, 1, 31, 10), "ambiguous_value"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_a_request_cannot_mean(cells, sent, code):
    with pytest.raises(DataError, match=r"'x' .* It takes") as caught:
        feature_of(read(one_column(*cells))).clean(sent)
    assert caught.value.code == code


def test_a_column_of_whole_numbers_takes_its_tables_decimal_comma():
    assert feature_of(read("x;y\n800;2,5\n")).clean("3,5") == 3.5


def test_typed_files_have_readings_too():
    sheet = workbook(one=[["x", "y"], [1.5, "a"], ["n/a", "b"], [2, "c"]])
    assert feature_of(read(sheet)).clean("n/a") is None
    zoned = pl.DataFrame({"x": [datetime(2024, 1, 31, 8, tzinfo=UTC)]})
    assert read(parquet(zoned)).readings["x"].has_zone


def test_a_plain_file_needs_none_but_for_its_times():
    for file in (accounts().write_csv(), parquet(accounts())):
        assert read(file).readings == {"seen": Reading("date", lacks_zone=True)}
