"""Headers, ragged lines, and rows that are not data."""

import random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.service.reading.files import (
    accounts,
    columns,
    delimited,
    notices,
    read,
    refused,
    rows_of,
    workbook,
)
from whytree.service.datasets.reading import delimited as delimited_text


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(delimited_text, "FIRST_CHUNK_CHARACTERS", 40)
    monkeypatch.setattr(delimited_text, "CHUNK_CHARACTERS", 90)


def test_namibia_and_none_are_text():
    table = columns("country,collateral\nNA,None\nDE,House\n,\n")
    assert table == {"country": ["NA", "DE"], "collateral": ["None", "House"]}


def test_thousands_points_and_decimal_commas():
    table = columns("amt;rate\n1.250;0,075\n12.500,5;0,1\n")
    assert table == {"amt": [1250, 12500.5], "rate": [0.075, 0.1]}


def test_unquoted_decimal_commas_do_not_shift_columns():
    message = refused("amt,rate\n100,0,5\n200,0,7\n", "ragged_row")
    assert "line 2 has 3 fields for 2 names" in message


@pytest.mark.parametrize("content", ["a,a\n1,2\n", "a, a \n1,2\n", '[{"a": 1, "a": 2}]'])
def test_a_name_used_twice_is_refused(content):
    assert "'a'" in refused(content, "duplicate_column")


@pytest.mark.parametrize("content", ["", "\n \n", "a,b\n", "a,b\n,\n", "[]", "[{}]", "\ufeff"])
def test_an_empty_table_is_refused(content):
    assert "empty" in refused(content, "empty_table")


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("1,2,x\n3,4\n5,6,y\n", "line 3 has 2 fields"),
        ("1,2,x\n3,4,5,\n5,6,y\n", "line 3 has 4 fields"),
        ("1,2,x\n3,4\n5,6,y,z\n", "line 3 has 2 fields"),
        ('1,2,"x\ny"\n\n3,"4,z"\n', "line 5 has 2 fields"),
        ("1,2,x\n" * 500 + "1,2", "line 502 has 2 fields"),
    ],
)
def test_a_ragged_line_is_named(body, fault):
    assert fault in refused("a,b,c\n" + body, "ragged_row")


def test_quotes():
    assert columns('a,b\n5" pipe,1\nbolt,2\n3" nail,3\n')["a"] == ['5" pipe', "bolt", '3" nail']
    assert "Line 3" in refused('a,b\nx,1\n"y,2\nz,3\n', "bad_quoting")


def test_a_file_without_names_is_refused():
    assert "header_line=1" in refused("5.1,3.5,a\n4.9,3.0,b\n", "no_header")
    assert list(columns("5.1,3.5,a\n4.9,3.0,b\n", header_line=1)) == ["5.1", "3.5", "a"]
    assert list(columns("0,1,y\n4.9,3.0,b\n")) == ["0", "1", "y"]


@pytest.mark.parametrize("title", ["Loans, March", "Report:,Loans\nDate:,2024-01-31"])
def test_a_title_may_be_as_wide_as_the_table(title):
    assert columns(f"{title}\n\nage,y\n30,a\n40,b\n") == {"age": [30, 40], "y": ["a", "b"]}


def test_a_row_after_a_blank_line_is_not_taken_for_the_header():
    assert columns("age,y\n\nNA,a\n30,a\n40,b\n")["age"] == [None, 30, 40]
    refused("age,y\n20,a\n\nold,a\n30,a\n40,b\n", "not_a_number")


@pytest.mark.parametrize("name", ["*", "^a$", "a\x01b", "x" * 501], ids=range(4))
def test_a_name_that_cannot_be_used_is_refused(name):
    refused(f"{name},y\n1,a\n", "bad_column_name")


def test_an_index_column_without_a_name_is_kept_and_reported():
    content = "Export\n,a,b\n0,x,1.5\n1,y,2.5\n"
    assert list(columns(content)) == ["column_1", "a", "b"]
    assert notices(content) == {("title_skipped", None), ("unnamed_column", "column_1")}


def test_a_separator_inside_values_does_not_win():
    assert columns("id,tags\n1,a;b\n2,c;d\n") == {"id": [1, 2], "tags": ["a;b", "c;d"]}
    assert columns("Sum, EUR;Rate, %\n1,5;2,5\n") == {"Sum, EUR": [1.5], "Rate, %": [2.5]}
    assert columns("a b\n1 2\n", separator=" ") == {"a": [1], "b": [2]}


BODY = [["north", 10, 1.5], ["south", 20, 2.25], ["north", 35, 4], ["east", 40, 8], ["west", 1, 1]]


@pytest.mark.parametrize("save", [delimited, lambda rows: workbook(one=rows)], ids=["csv", "xlsx"])
@pytest.mark.parametrize(
    ("line", "row", "code"),
    [
        (2, ["", "years", "kg"], "units_row"),
        (2, ["", "", "$"], "units_row"),
        (4, ["region", "age", "weight"], "repeated_header"),
        (4, ["\ufeffregion", "age", "weight"], "repeated_header"),
        (7, ["Total (5 loans)", 106, ""], "totals_row"),
        (7, ["Mean", 21.2, 3.35], "totals_row"),
        (3, ["north Total", 10, 1.5], "totals_row"),
        (7, ["Total", 106, ""], "totals_row"),
        (7, ["", 106, ""], "totals_row"),
        (7, ["all regions", 106, 16.75], "totals_row"),
        (7, ["Printed on Monday", "", ""], "footer_row"),
    ],
)
def test_a_row_that_is_not_data_is_named_with_its_remedy(save, line, row, code):
    rows = [["region", "age", "weight"], *BODY]
    content = save([*rows[: line - 1], row, *rows[line - 1 :]])
    assert f"skip_lines={line}" in refused(content, code)
    assert read(content, skip_lines=[line]).frame.rows() == list(map(tuple, BODY))


def test_a_table_of_labels_without_names_is_refused():
    content = "red,yes\nblue,yes\nred,no\n"
    assert "header_line=1" in refused(content, "no_header")
    assert columns(content, header_line=1) == {"red": ["blue", "red"], "yes": ["yes", "no"]}


def test_a_row_that_only_looks_like_a_total_is_kept():
    assert columns("damage,n\npartial,1\ntotal,5\n", keep_lines=[3])["n"] == [1, 5]
    assert len(columns("damage,n\n" + "partial,1\ntotal,5\n" * 4)["n"]) == 8
    assert len(columns("x,y\n1,a\n2,b\n3,a\n6,b\n")["x"]) == 4


def test_chunks_may_end_anywhere(small_chunks):
    draw = random.Random(1)
    words = ["plain", "a,b", "two\nlines", 'say "no"', "x\n\ny,", None]
    table = accounts(60).with_columns(note=pl.Series(draw.choices(words, k=60)))
    assert_frame_equal(read(delimited(rows_of(table))).frame, table, check_exact=True)


@pytest.mark.parametrize(
    ("early", "late", "expected"),
    [
        ("7", "2.5", [7.0, 2.5]),
        ("0.5", "NA", [0.5, None]),
        ("0.5", "NaN", [0.5, None]),
        ("0.5", "1.250", [0.5, 1.25]),
        ("0.5", '"1,250.5"', [0.5, 1250.5]),
        ("7", "007", ["7", "007"]),
        ("", "word", [None, "word"]),
        ("NA", "DE", ["NA", "DE"]),
    ],
)
def test_a_late_cell_counts_as_much_as_an_early_one(small_chunks, early, late, expected):
    values = columns("x,y\n" + f"{early},a\n" * 60 + f"{late},a\n")["x"]
    assert [values[0], values[-1]] == expected


@pytest.mark.parametrize("word", ["oops", "inf", "1e999"])
def test_a_late_invalid_cell_is_found_on_its_line(small_chunks, word):
    content = 'x,y\n0.5,"two\nlines"\n\n' + "0.5,a\n" * 60 + f"{word},a\n"
    assert f"line 65: '{word}'" in refused(content, "not_a_number")
