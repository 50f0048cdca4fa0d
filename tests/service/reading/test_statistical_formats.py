"""ARFF, Stata, SAS and SPSS files."""

import gzip
import io
from datetime import date, datetime

import pandas as pd
import polars as pl
import pyreadstat
import pytest

from tests.service.reading.files import columns, notices, read, refused
from whytree.service.datasets.reading.chunked import ChunkedReader
from whytree.service.infra.limits import Limits
from whytree.service.schemas.datasets import ReadOptions

ARFF = """% Loans, by branch
@RELATION 'loan book'
@attribute\t'checking status'\t{'no account', savings}
@attribute grade{1,2,3} % codes
@attribute rate INTEGER
@attribute opened date "yyyy-MM-dd"
@attribute note string
@attribute paid {TRUE, FALSE}

@data
'no account',1,1.250,2024-01-31,'it\\'s, late',TRUE
% a comment
savings, 3, ?, ?, ?, FALSE
"""
LOANS = {
    "amount": [1200.5, None, 30.0],
    "city": ["Łódź", "Bonn", None],
    "opened": [date(2024, 1, 31), date(1955, 6, 1), None],
    "seen": [datetime(2024, 1, 31, 9, 30), None, datetime(2020, 2, 29, 23)],
}


@pytest.fixture
def saved(tmp_path):
    def saved(kind, table, **options):
        getattr(pyreadstat, f"write_{kind}")(pl.DataFrame(table), tmp_path / "table", **options)
        return (tmp_path / "table").read_bytes()

    return saved


def test_arff():
    assert columns(ARFF) == {
        "checking status": ["no account", "savings"],
        "grade": ["1", "3"],
        "rate": [1.25, None],
        "opened": [date(2024, 1, 31), None],
        "note": ["it's, late", None],
        "paid": [True, False],
    }
    assert columns(ARFF, types={"grade": "number"})["grade"] == [1, 3]
    assert "Line 13" in refused(ARFF.replace("savings, 3", "savings, 4"), "invalid_arff")
    assert "Line 7" in refused(ARFF.replace("string", "relational"), "invalid_arff")
    refused(ARFF.partition("'no account',1")[0], "empty_table")


def test_sparse_arff():
    content = "@relation r\n@attribute n real\n@attribute y {no,yes}\n@data\n{0 2}\n{1 yes}\n"
    assert columns(content) == {"n": [2, 0], "y": ["no", "yes"]}


@pytest.mark.parametrize(
    ("kind", "options"),
    [("dta", {}), ("sav", {}), ("sav", {"compress": True}), ("xport", {})],
)
def test_a_table_comes_back_as_it_was_saved(saved, kind, options):
    content = saved(kind, LOANS, **options)
    assert columns(content) == columns(gzip.compress(content)) == LOANS
    refused(content[:150], "unreadable_file")


@pytest.mark.parametrize("kind", ["dta", "sav", "xport", "arff"])
@pytest.mark.parametrize("limit", ["rows", "columns"])
def test_limits_hold(saved, kind, limit):
    content = ARFF if kind == "arff" else saved(kind, LOANS)
    assert limit in refused(content, "too_large", limits=Limits(**{limit: 1}))


@pytest.mark.parametrize("kind", ["dta", "sav"])
def test_value_labels(saved, kind):
    labels = {"home": {1: "own", 2: "rent"}, "pain": {0: "none", 9: "worst"}}
    content = saved(kind, {"home": [1, 2, None], "pain": [0, 4, 9]}, variable_value_labels=labels)
    assert columns(content) == {"home": ["own", "rent", None], "pain": [0, 4, 9]}
    assert notices(content) == {("value_labels", "home"), ("value_labels", "pain")}
    swapped = {"home": "number", "pain": "category"}
    expected = {"home": [1, 2, None], "pain": ["none", "4", "worst"]}
    assert columns(content, types=swapped) == columns(content, known=swapped) == expected


def test_codes_that_spss_declares_missing(saved):
    ranges = {"debt": [-9, {"lo": 997, "hi": 999}]}
    content = saved("sav", {"debt": [5, -9, 998], "y": ["a", "b", "c"]}, missing_ranges=ranges)
    frame, (notice,) = read(content)
    assert frame["debt"].to_list() == [5, None, None]
    assert "997 to 999" in notice.message


@pytest.mark.parametrize("version", [114, 118])
def test_floats_and_periods_of_stata(version):
    days = pd.to_datetime(["2024-05-01"])
    frame = pd.DataFrame({"rate": pd.array([0.15], "float32"), "month": days, "quarter": days})
    how = {"convert_dates": {"month": "tm", "quarter": "tq"}, "write_index": False}
    frame.to_stata(file := io.BytesIO(), version=version, **how)
    assert read(file.getvalue()).frame.rows() == [(0.15, date(2024, 5, 1), "2024Q2")]


@pytest.mark.parametrize(("kind", "shown"), [("dta", "%tdDD/NN/CCYY"), ("xport", "MONYY7.")])
def test_a_date_is_a_date_however_it_is_shown(saved, kind, shown):
    content = saved(kind, {"day": [31.0]}, variable_format={"day": shown})
    assert columns(content) == {"day": [date(1960, 2, 1)]}


def test_reading_in_chunks_follows_the_models_types(saved, tmp_path):
    saved("sav", {"pain": [0, 9]}, variable_value_labels={"pain": {0: "none", 9: "worst"}})
    (tmp_path / "loans").write_text(ARFF)
    for file, name, expected in [("table", "pain", [0, 9]), ("loans", "rate", [1.25, None])]:
        reader = ChunkedReader(tmp_path / file, ReadOptions())
        reader.scan(lambda: None)
        reader.check(dict.fromkeys(reader.columns, "category") | {name: "number"}, [name], [])
        assert [parsed[name].values.to_list() for _, parsed in reader] == [expected]
