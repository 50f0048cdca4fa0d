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


@pytest.mark.parametrize("save", [delimited, lambda rows: workbook(one=rows)], ids=["csv", "xlsx"])
def test_a_name_used_twice_gets_a_suffix(save):
    content = save([["score", "age", " score "], [1, 30, 7]])
    assert columns(content) == {"score": [1], "age": [30], "score_2": [7]}
    assert notices(content) == {("duplicate_name", "score_2")}
    assert list(columns(save([["a", "a", "a_2", "a"], [1, 5, 2, 7]]))) == ["a", "a_3", "a_2", "a_4"]


def test_a_key_used_twice_is_refused():
    assert "'a'" in refused('[{"a": 1, "a": 2}]', "duplicate_column")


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


@pytest.mark.parametrize(
    "rows",
    [
        [("A11", 6, 1169, 1), ("A12", 48, 5951, 2)],
        [(1, 2), (3, 4), (5, 6)],
        [(5.1, 3.5, "a"), (4.9, 3.25, "b")],
        [("b", None, 1.5), ("a", 58, 4.5), ("a", 24, 0.5)],
        [(2019, "a"), (2021, "b"), (2020, "c")],
        [("red", "yes"), ("blue", "yes"), ("red", "no")],
        [("Ann", "red", "yes"), ("Bo", "blue", "yes"), ("Cy", "red", "no")],
    ],
)
@pytest.mark.parametrize("save", [delimited, lambda rows: workbook(one=rows)], ids=["csv", "xlsx"])
def test_a_table_without_names_gets_made_up_ones(save, rows):
    frame, (notice,) = read(save(rows))
    assert frame.columns == [f"column_{at + 1}" for at in range(len(rows[0]))]
    assert frame.rows() == rows
    assert "header_line=1" in notice.message
    assert read(save(rows), header_line=1).frame.rows() == rows[1:]


def test_an_odd_cell_does_not_make_a_row_the_header():
    content = "a,#DIV/0!,1\n" + "a,6,1\nb,12,2\n" * 3
    assert columns(content)["column_2"] == [None, *[6, 12] * 3]
    assert columns("b,?,1.5\na,58,4.5\na,24,0.5\n")["column_2"] == [None, 58, 24]


@pytest.mark.parametrize(
    "names", ["0,1,2", "1,2,y", "2020,2022,y", "2024-01,2024-02,y", "id,2023,2024", "a,b,c"]
)
def test_names_may_be_counts_or_periods_unless_an_option_says_that_there_are_none(names):
    content = f"{names}\n17,30,5\n12,41,9\n"
    assert list(columns(content)) == names.split(",")
    assert (("numeric_names", None) in notices(content)) == (names != "a,b,c")
    as_text = dict.fromkeys(["column_1", "column_2", "column_3"], "category")
    assert read(content, header_line=0, types=as_text).frame.row(0) == tuple(names.split(","))


@pytest.mark.parametrize("save", [delimited, lambda rows: workbook(one=rows)], ids=["csv", "xlsx"])
def test_names_that_are_half_years_are_found_below_a_title(save):
    rows = [["Loan book"], ["Score", 2023, 2024, "Grade"], [700, 5, 6, "A"], [640, 7, 9, "B"]]
    expected = {"Score": [700, 640], "2023": [5, 7], "2024": [6, 9], "Grade": ["A", "B"]}
    assert columns(save(rows)) == expected


@pytest.mark.parametrize(
    "content",
    [
        'age rate y\n30 1.5 "no account"\n4 12.25 b\n',
        "  age   rate  y \n   30    1.5  'no account' \n    4  12.25  b\n",
        '# Loans, by age\nage rate y\n30 1.5 "no account"\n# checked by the branch\n4 12.25 b\n',
        "# a, b, c, d\n" * 300 + "age,rate,y\n30,1.5,no account\n#checked\n4,12.25,b\n# end\n",
        "# one, two, three\nage,rate,y\n30,1.5,no account\n4,12.25,b\n",
        "age,rate,y\n30,1.5,'no account'\n4,12.25,b\n",
        "age; rate; y\n30; 1,5; 'no account'\n4; 12,25; b\n",
    ],
    ids=range(7),
)
def test_spaces_comments_and_single_quotes(content):
    assert columns(content) == {"age": [30, 4], "rate": [1.5, 12.25], "y": ["no account", "b"]}
    assert (("comments_skipped", None) in notices(content)) == ("#" in content)


def test_row_numbers_need_no_name_among_spaces():
    content = '"age" "y"\n"1" 30 "a"\n"2" 41 "b"\n'
    assert columns(content) == {"column_1": [1, 2], "age": [30, 41], "y": ["a", "b"]}


def test_a_file_may_lack_names_and_commas_alike():
    expected = [("no account", 24, "good"), ("savings", 12, "bad")]
    assert read("'no account',24,good\nsavings,12,bad\n").frame.rows() == expected
    assert read("# note\n   1   6  12 \n  22  48  60 \n").frame.rows() == [(1, 6, 12), (22, 48, 60)]


@pytest.mark.parametrize(
    "cells",
    [["'007", "'008"], ["'t Hooft", "'x'"], ["['a', 'b', 'c', 'd']", "['e']"], ["#1001", "#red"]],
)
def test_apostrophes_and_hashes_in_values_stay(cells):
    assert columns(delimited([["#", "n"], *([cell, 1] for cell in cells)]))["#"] == cells


@pytest.mark.parametrize("cells", [["Ann Lee", "Bo Chan"], ["36 months", "60 months"]])
def test_spaces_within_the_values_of_one_column_do_not_separate(cells):
    assert list(columns("\n".join(["the value", *cells]))) == ["the value"]


def test_a_line_that_could_be_a_comment_or_a_row_is_not_dropped():
    content = "name,y\nAnn,a\n# checked, twice\nBo,b\n"
    assert "skip_lines=3" in refused(content, "comment_row")
    assert columns(content, keep_lines=[3])["name"] == ["Ann", "# checked", "Bo"]
    assert "line 3" in refused("id,a,y\n#1,2,a\n#2,5\n#3,4,b\n", "ragged_row")


def test_a_row_with_a_number_is_not_a_row_of_units():
    content = 'id,note\n1,"say ""hi"" twice"\n2,5\n3,7\n4,x\n5,9\n'
    assert columns(content)["note"] == ['say "hi" twice', "5", "7", "x", "9"]


@pytest.mark.parametrize("title", ["Loans, March", "Report:,Loans\nDate:,2024-01-31"])
def test_a_title_may_be_as_wide_as_the_table(title):
    assert columns(f"{title}\n\nage,y\n30,a\n40,b\n") == {"age": [30, 40], "y": ["a", "b"]}


def test_a_row_after_a_blank_line_is_not_taken_for_the_header():
    assert columns("age,y\n\nNA,a\n30,a\n40,b\n")["age"] == [None, 30, 40]
    refused("age,y\n20,a\n\nold,a\n30,a\n40,b\n", "not_a_number")


@pytest.mark.parametrize("name", ["*", "^a$", "a\x01b", "x" * 501], ids=range(4))
def test_a_name_that_cannot_be_used_is_refused(name):
    refused(f"{name},y\n1,a\n", "bad_column_name", encoding="utf-8")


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
