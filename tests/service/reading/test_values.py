"""What the cells of a column mean."""

from datetime import date, datetime

import polars as pl
import pytest

from tests.service.reading.files import columns, notices, one_column, read, refused, workbook
from whytree.core.errors import DataError
from whytree.service.datasets.reading import append_rows, conform, frame_from_rows, read_table
from whytree.service.infra.limits import Limits


def values(*cells, **options):
    return columns(one_column(*cells), **options)["x"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["0", "1"], [0, 1]),
        (["1.0", "2e3", "+3"], [1, 2000, 3]),
        (["9007199254740992", "1"], [2**53, 1]),
        (["9007199254740993", "1"], ["9007199254740993", "1"]),  # a tree would round it
        (["1", "NA", "n/a", "?", "#DIV/0!", "#N/A", "NULL", ""], [1, *[None] * 7]),
        (["a", "NA", "n/a", "?", "#N/A", ""], ["a", "NA", "n/a", "?", "#N/A", None]),
        (["NA", "NA"], ["NA", "NA"]),
        (["007", "120"], ["007", "120"]),
        (["12E4", "2310"], ["12E4", "2310"]),
        (["12E+4", "1e3"], [120_000, 1000]),
        (["007.50", "120.00"], [7.5, 120.0]),
        (["12345678901234567890123", "1"], ["12345678901234567890123", "1"]),
        (["1,250", "0,5"], [1.25, 0.5]),
        (["1,250", "1,000,000"], [1250, 1_000_000]),
        (["12,34,567.5", "1"], [1234567.5, 1.0]),
        (["\u22121.5", "\uff12"], [-1.5, 2.0]),
        (["7.3%", "0", "100 %"], [0.073, 0.0, 1.0]),
        (["1.250,50 €", "(3,00 €)"], [1250.5, -3.0]),
        (["70 kg", "81.5 kg"], [70.0, 81.5]),
        (["36 months", "60 months"] * 3, ["36 months", "60 months"] * 3),
        (["A11", "A12"], ["A11", "A12"]),
        (["1", "abc"], ["1", "abc"]),
        (["1", "2", "abc"], ["1", "2", "abc"]),
        (["Dec-2011", "march 2012"], [date(2011, 12, 1), date(2012, 3, 1)]),
        (["Dec-11", "Jan-85"], [date(2011, 12, 1), date(1985, 1, 1)]),
        (["2011-12", "2012-01"], [date(2011, 12, 1), date(2012, 1, 1)]),
        (["2010-11", "2011-12"], ["2010-11", "2011-12"]),  # seasons
        (["<0", "0<=X<200", ">=200"], ["<0", "0<=X<200", ">=200"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["20-45-77", "40-47-84"], ["20-45-77", "40-47-84"]),
        (["TRUE", "false", "NA"], [True, False, None]),
        (["yes", "no"], ["yes", "no"]),
        (["=1+1", "@x"], ["=1+1", "@x"]),
        (["2024-01-31", "n/a"], [date(2024, 1, 31), None]),
        (["01/02/2024", "13/02/2024"], [date(2024, 2, 1), date(2024, 2, 13)]),
        (["01/02/2024", "02/13/2024"], [date(2024, 1, 2), date(2024, 2, 13)]),
        (["31/01/24", "14/02/24"], [date(2024, 1, 31), date(2024, 2, 14)]),
        (["31JAN2024", "1st March 2024"], [date(2024, 1, 31), date(2024, 3, 1)]),
        (["2024-01-31T23:30:00.25-02:00"], [datetime(2024, 2, 1, 1, 30, 0, 250_000)]),
        (["1/31/2024 12:05 AM"], [datetime(2024, 1, 31, 0, 5)]),
    ],
)
def test_cells(cells, expected):
    found = values(*cells)
    assert found == expected
    assert list(map(type, found)) == list(map(type, expected))


@pytest.mark.parametrize(
    ("cells", "code", "options", "expected"),
    [
        (["1.250", "980"], "ambiguous_number", {"decimal": ","}, [1250, 980]),
        (["1.250", "2.500"], "ambiguous_number", {"decimal": "."}, [1.25, 2.5]),
        (["1,250"], "ambiguous_number", {"decimal": "."}, [1250]),
        (["01/02/2024"], "ambiguous_date", {"date_order": "dmy"}, [date(2024, 2, 1)]),
        (["01/02/2024"], "ambiguous_date", {"date_order": "mdy"}, [date(2024, 1, 2)]),
        (
            ["24/01/31", "24/02/14"],
            "ambiguous_date",
            {"date_order": "ymd"},
            [date(2024, 1, 31), date(2024, 2, 14)],
        ),
        (["Aa", "AA"] * 2, "ambiguous_labels", {"labels": "exact"}, ["Aa", "AA"] * 2),
        (["Aa", "AA", "AA"], "ambiguous_labels", {"labels": "merge"}, ["AA"] * 3),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(cells, code, options, expected):
    ((option, choice),) = options.items()
    assert f"`{option}={choice}`" in refused(one_column(*cells), code)
    assert values(*cells, **options) == expected


def test_other_columns_settle_what_one_leaves_open():
    assert columns("a;b\n1.250;0,5\n")["a"] == [1250]
    assert columns("a;b\n1.250;0.5\n")["a"] == [1.25]
    assert ("number_format", "a") in notices("a;b\n1.250;0,5\n")
    refused("a;b;c\n1.250;0,5;0.5\n", "ambiguous_number")
    assert columns("a;b\n01/02/2024;01/31/2024\n")["a"] == [date(2024, 1, 2)]
    refused("a;b\n01/02/2024;2024-01-31\n", "ambiguous_date")


def test_many_groups_of_three_beside_bare_numbers_are_thousands():
    amounts = list(range(900, 4000, 110))
    assert values(*(f"{amount:,}".replace(",", ".") for amount in amounts)) == amounts


def test_one_columns_format_is_no_evidence_for_another():
    content = "a;b\n7;1.250\n" + "".join(f"{whole}.10;1.250\n" for whole in range(30))
    refused(content, "ambiguous_number", formats={"a": "."})


def test_commas_between_fields_speak_for_decimal_points():
    assert columns("a,b\n1.234,x\n5.678,y\n")["a"] == [1.234, 5.678]
    refused("a,b\n1.250,x\n2.500,y\n", "ambiguous_number")
    assert columns('a,b\n"$1,200",x\n$950,y\n')["a"] == [1200, 950]
    refused('a,b\n"1,200",x\n950,y\n', "ambiguous_number")


@pytest.mark.parametrize("formats", [{}, {"x": "%d-%b-%y"}])
def test_the_century_is_settled_by_the_option_that_the_refusal_names(formats):
    cells = "21-Jan-56", "14-Feb-35", "13-Mar-01"
    assert "`first_years=x:1930`" in refused(one_column(*cells), "ambiguous_date", formats=formats)
    births = values(*cells, formats=formats, first_years={"X": 1930})
    assert births == [date(1956, 1, 21), date(1935, 2, 14), date(2001, 3, 13)]


def test_a_missing_code_holds_for_its_own_column():
    found = columns("a;b\n-9;-9\n-9,0;1\nnever;2\n2,5;3\n", missing_codes={"A": ["-9", "never"]})
    assert found == {"a": [None, None, None, 2.5], "b": [-9, 1, 2, 3]}
    refused("a\n1\n", "unknown_column", missing_codes={"c": ["-9"]})


@pytest.mark.parametrize(
    ("others", "code", "is_suspect"),
    [
        (range(18, 68), -999, True),
        (range(0, 30_000, 700), 99_999_999, True),
        (range(40), -9, True),
        (range(1, 40), 365_243, True),
        (range(500, 540), 0, False),
        (range(60, 99), 99, False),
        (range(-8, 30), -9, False),
        ([1, 2, 3] * 10, 10, False),
    ],
)
def test_a_spike_far_from_the_rest_is_suggested_as_a_missing_code(others, code, is_suspect):
    found = read(one_column(*others, *[code] * 4)).notices
    assert [f"`missing_codes=x:{code}`" in notice.message for notice in found] == [
        True
    ] * is_suspect


@pytest.mark.parametrize(
    ("cells", "code", "where"),
    [
        (["1", "2", "abc", "3"], "not_a_number", "line 4: 'abc'"),
        (["abc", *map(str, range(100))], "not_a_number", "line 2: 'abc'"),
        ([*map(str, range(30)), *["unknown"] * 30], "not_a_number", "line 32: 'unknown' (and 29"),
        (["1.5", "2.5", "3,5"], "not_a_number", "line 4: '3,5'"),
        (["1", "2", "-"], "not_a_number", "line 4: '-'"),
        (["5%", "7%", "8"], "not_a_number", "line 4: '8'"),
        (["5 k", "7.5 k", "800"], "not_a_number", "line 4: '800'"),
        (["5.25 CR", "7.50 CR", "8.00"], "not_a_number", "line 4: '8.00'"),
        (["6", "7", "5²"], "not_a_number", "line 4: '5²'"),
        (["1/30/2024 9:00 AM", "1/31/2024 25:00 AM"], "not_a_date", "line 3"),
        (["$5", "$7", "€8"], "not_a_number", "line 4: '€8'"),
        (["5", "7", "8 kg"], "not_a_number", "line 4: '8 kg'"),
        (["2024-01-31", "2024-03-01", "2024-02-30"], "not_a_date", "line 4: '2024-02-30'"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], "not_a_date", "line 4: '01/15/2024'"),
        (["2024-01-31", "2024-03-01", "2024-02"], "not_a_date", "line 4: '2024-02'"),
        (["2024-01-31 10:00Z", "2024-01-31 11:00"], "not_a_date", "line 3"),
        (["31/01/55", "14/02/80"], "ambiguous_date", "line 2: '31/01/55'"),
        (["a\0b", "c" * 200], "nul_character", "line 2"),
    ],
)
def test_an_invalid_cell_is_reported_with_its_line(cells, code, where):
    assert f"Column 'x', {where}" in refused(one_column(*cells), code)


@pytest.mark.parametrize("word", ["-999", "-999,0", "-999.0"])
@pytest.mark.parametrize("other", ["1000,5", "1.000,5"])
def test_a_number_that_stands_for_missing_is_missing_however_it_is_written(word, other):
    assert columns(one_column("-999,0", other), missing=[word])["x"] == [None, 1000.5]


def sheet_column(*cells):
    return workbook(one=[["x", "y"], *([cell, "a"] for cell in cells)])


def test_a_stored_number_says_nothing_of_the_decimal_mark_in_text():
    content = sheet_column(1.125, "1.250", -0.05, 1.5e-7, 3)
    assert "row 3: '1.250'" in refused(content, "ambiguous_number")
    assert columns(content, decimal=",")["x"] == [1.125, 1250, -0.05, 1.5e-7, 3]
    assert columns(sheet_column(1.125, "2,5"))["x"] == [1.125, 2.5]
    assert columns(sheet_column(1.125, "low", "high"))["x"] == ["1.125", "low", "high"]


def test_dates_that_a_spreadsheet_half_converted_are_refused():
    """It took 02/01/2024 for the first of February, and could make nothing of 13/01/2024."""
    first, thirteenth = date(2024, 2, 1), date(2024, 1, 13)
    content = sheet_column(first, "13/01/2024")
    assert "swapped day and month" in refused(content, "ambiguous_date")
    assert columns(content, date_order="dmy")["x"] == [first, thirteenth]
    assert columns(sheet_column(first, "n/a"))["x"] == [first, None]
    assert columns(sheet_column(first, "2024-01-13"))["x"] == [first, thirteenth]
    assert columns(sheet_column(first, thirteenth, "13/01/2024"))["x"][1:] == [thirteenth] * 2


def test_numbers_among_many_words_are_labels():
    cells = ["0", "1", "2", "3+"] * 10
    assert values(*cells) == cells
    assert notices(one_column(*cells)) == {("mixed_column", "x")}


def test_spellings_of_a_label_are_merged_and_reported():
    cells = ["good", "good", "Good", " GOOD ", "good.", "bad", "bad", "Bad", "No", "no", "no"]
    assert values(*cells) == ["good"] * 5 + ["bad"] * 3 + ["no"] * 3
    (notice,) = read(one_column(*cells)).notices
    assert (notice.code, notice.feature) == ("labels_merged", "x")
    assert "'Good' as 'good'" in notice.message
    assert set(values(*["DE"] * 30, "de")) == {"DE"}


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1.50", "2"], {"types": {"X": "category"}}, ["1.50", "2"]),
        (["007"], {"types": {"x": "number"}}, [7]),
        (["Y", "0"], {"types": {"x": "boolean"}}, [True, False]),
        (["20240131", "45322"], {"types": {"x": "date"}}, [date(2024, 1, 31)] * 2),
        (["NA"], {"types": {"x": "date"}}, [None]),
        (["01022024"], {"formats": {"x": "%d%m%Y"}}, [date(2024, 2, 1)]),
        (["1.250"], {"formats": {"x": ","}}, [1250]),
        (["1", "-", "-999"], {"missing": ["-", "-999"]}, [1, None, None]),
        (["a", "?"], {"missing": ["?"]}, ["a", None]),
    ],
)
def test_declared_types_and_formats(cells, options, expected):
    assert values(*cells, **options) == expected


def test_a_declaration_that_does_not_fit_is_refused():
    assert "Did you mean 'amount'" in refused(
        "amount\n1\n", "unknown_column", types={"amuont": "date"}
    )
    refused(one_column("a"), "not_a_number", types={"x": "number"})
    refused(one_column("maybe"), "not_a_boolean", types={"x": "boolean"})
    refused(one_column("1/2/24"), "not_a_date", formats={"x": "%d/%m/%Y"})
    refused(one_column("1"), "bad_option", formats={"x": "%H"})
    refused(one_column("1"), "bad_option", formats={"x": "%Y"}, types={"x": "number"})
    refused(one_column("1"), "bad_option", encoding="rot13")


def test_a_file_is_read_by_a_known_schema(tmp_path):
    path = tmp_path / "new.csv"
    path.write_text("ZIP,Loan amount,grade,id\n10115,NA,Aa,1.0\n20095,,AA,x\n")
    known = {"zip": "category", "loan_amount": "number", "grade": "category", "absent": "date"}
    frame = read_table(path, known=known).frame
    assert frame.columns == ["zip", "loan_amount", "grade", "id"]
    assert frame.rows() == [("10115", None, "Aa", "1.0"), ("20095", None, "AA", "x")]
    assert frame["loan_amount"].dtype.is_numeric()
    with pytest.raises(DataError, match="line 2: 'Aa'"):
        read_table(path, known={"grade": "number"})


def test_a_stored_frame_is_read_by_a_known_schema():
    frame = pl.DataFrame({"Zip": [10115], "owner": [1], "rate": [0.5]})
    conformed = conform(frame, {"zip": "category", "owner": "boolean"})
    assert conformed.to_dicts() == [{"zip": "10115", "owner": True, "rate": 0.5}]


def test_rows_are_read_like_a_file():
    rows = [{"n": 2, "day": "2024-01-31", "y": 0}, {"n": "2.125", "day": None, "y": 1}]
    frame = frame_from_rows(rows, Limits()).frame
    assert frame.rows() == [(2.0, date(2024, 1, 31), 0), (2.125, None, 1)]
    assert frame["y"].dtype == pl.Int64
    with pytest.raises(DataError, match="'n', row 3: 'true'"):
        frame_from_rows([*rows, {"n": True}, {"n": 3}], Limits())


def test_appended_rows_follow_the_dataset():
    base = pl.DataFrame({"zip": ["007", None], "n": [1, 2], "y": ["good", "bad"]})
    frame = append_rows(base, [{"zip": 120, "n": "2.5", "y": "GOOD"}], Limits()).frame
    assert frame.rows() == [("007", 1.0, "good"), (None, 2.0, "bad"), ("120", 2.5, "good")]
    assert append_rows(base, [{"n": 3, "y": "new"}], Limits()).frame.row(-1) == (None, 3, "new")
    for row, fault in [({"y": "a"}, "lack 'n'"), ({"n": 1, "y": "a", "zipp": 1}, "mean 'zip'")]:
        with pytest.raises(DataError, match=fault):
            append_rows(base, [row], Limits())
