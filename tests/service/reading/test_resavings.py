"""Ordinary ways of saving a table all give that very table."""

import csv
import gzip
import json
from datetime import date, datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.service.reading.files import (
    accounts,
    delimited,
    notices,
    parquet,
    read,
    refused,
    rows_of,
    workbook,
)
from tests.support.credit import FRAME
from whytree import DataError
from whytree.service.datasets.packing import content_hash


def plain(frame, **dialect):
    return delimited(rows_of(frame), **dialect)


def spelled(kind, spell, **dialect):
    def save(frame):
        rows = rows_of(frame, lambda value: spell(value) if type(value) in kind else value)
        return delimited(rows, **dialect)

    return save


def dated(pattern, time=" %H:%M"):
    return spelled((date, datetime), lambda d: d.strftime(pattern + time * (type(d) is datetime)))


def marked(thousands, decimal, **dialect):
    marks = str.maketrans({",": thousands, ".": decimal})
    return spelled((int, float), lambda number: f"{number:,}".translate(marks), **dialect)


def with_rows(change):
    return lambda frame: delimited(change(rows_of(frame)))


def padded(frame):
    return delimited(rows_of(frame, lambda value: "" if value is None else f" {value}\xa0"))


SAVINGS = {
    "clean": plain,
    "semicolons": lambda frame: plain(frame, delimiter=";"),
    "tabs": lambda frame: plain(frame, delimiter="\t"),
    "pipes": lambda frame: plain(frame, delimiter="|"),
    "crlf": lambda frame: plain(frame, lineterminator="\r\n"),
    "cr": lambda frame: plain(frame, lineterminator="\r"),
    "doubled line ends": lambda frame: plain(frame, lineterminator="\r\r\n"),
    "no last line end": lambda frame: plain(frame).rstrip(),
    "all quoted": lambda frame: plain(frame, quoting=csv.QUOTE_ALL),
    "space after separator": lambda f: plain(f, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "single quotes": lambda frame: plain(frame, quoting=csv.QUOTE_NONNUMERIC, quotechar="'"),
    "end-of-file mark": lambda frame: plain(frame) + "\x1a",
    "padded cells": padded,
    "bom": lambda frame: plain(frame).encode("utf-8-sig"),
    "utf-16": lambda frame: plain(frame, delimiter="\t").encode("utf-16"),
    "utf-16 without a bom": lambda frame: plain(frame).encode("utf-16-le"),
    "decomposed accents": lambda frame: plain(frame).replace("ü", "u\u0308"),
    "gzip": lambda frame: gzip.compress(plain(frame).encode()),
    "sep line": lambda frame: "sep=;\r\n" + plain(frame, delimiter=";"),
    "title": lambda frame: "Loans, as of March\n\n" + plain(frame),
    "title and semicolons": lambda frame: "Loans, March\n" + plain(frame, delimiter=";"),
    "padded title": with_rows(lambda rows: [["Loans"] + [""] * (len(rows[0]) - 1), *rows]),
    "export notes": lambda frame: "# Exported: 2024-01-31\n# By: core, v2\n" + plain(frame),
    "blank rows": with_rows(lambda rows: [[], *rows[:3], [], [" "], *rows[3:], [""] * 8, []]),
    "trailing separators": with_rows(lambda rows: [[*row, "", ""] for row in rows]),
    "trailing in rows": with_rows(lambda rows: [rows[0], *([*row, ""] for row in rows[1:])]),
    "trailing in header": with_rows(lambda rows: [[*rows[0], ""], *rows[1:]]),
    "spaces in names": with_rows(lambda rows: [[f" {name} " for name in rows[0]], *rows[1:]]),
    "decimal commas": marked("", ",", delimiter=";"),
    "thousands points": marked(".", ",", delimiter=";"),
    "thousands commas": marked(",", "."),
    "thousands spaces": marked("\u202f", ",", delimiter=";"),
    "thousands apostrophes": marked("\u2019", "."),
    "whole numbers with a point": spelled((int,), float),
    "brackets": spelled((float,), lambda number: f"({-number})" if number < 0 else number),
    "trailing minus": spelled((float,), lambda number: f"{-number}-" if number < 0 else number),
    "currency": spelled((float,), lambda number: f"{'-' * (number < 0)}${abs(number):,.2f}"),
    "day first": dated("%d/%m/%Y"),
    "month first": dated("%m/%d/%Y", " %I:%M %p"),
    "dotted dates": dated("%d.%m.%Y"),
    "short years": dated("%d-%b-%y"),
    "month names": dated("%B %d, %Y"),
    "iso in utc": dated("%Y-%m-%d", "T%H:%M:%S.000Z"),
    "xlsx": lambda frame: workbook(loans=rows_of(frame)),
    "xlsx with a title": lambda f: workbook((2, 1), loans=[["Loans"], [], *rows_of(f)], empty=[]),
    "parquet": parquet,
    "parquet of text": lambda frame: parquet(frame.cast(pl.String)),
    "json": lambda frame: json.dumps(frame.to_dicts(), default=str, indent=2),
    "wrapped json": lambda frame: json.dumps({"rows": frame.to_dicts()}, default=str),
    "json by column": lambda frame: json.dumps(frame.to_dict(as_series=False), default=str),
    "json as pandas writes it": lambda frame: json.dumps(
        {cells.name: dict(enumerate(cells)) for cells in frame}, default=str
    ),
    "json lines": lambda frame: frame.write_ndjson(),
    "gzipped json lines": lambda frame: gzip.compress(frame.write_ndjson().encode("utf-8-sig")),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("table", [FRAME.head(150), accounts()], ids=["credit", "accounts"])
def test_a_resaved_table_is_the_same_table(table, saving):
    frame = read(SAVINGS[saving](table)).frame
    assert_frame_equal(frame, table, check_exact=True)
    assert content_hash(frame) == content_hash(table)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", ["Москва", "Казань"]),
        ("cp1250", ["Łódź", "Plzeň"]),
        ("cp1250", ["Łódź", "Kraków"]),
        ("cp1252", ["Zürich", "São Paulo"]),
        ("cp1252", ["Müller", "Straße"]),
        ("cp1252", ["Malmö", "Tromsø"]),
        ("cp1252", ["Noël", "Besançon"]),
    ],
)
def test_a_code_page_is_detected_and_named_in_a_notice(encoding, words):
    table = pl.DataFrame({"city": words * 4, "n": range(8)})
    frame, (notice,) = read(plain(table).encode(encoding))
    assert_frame_equal(frame, table)
    assert encoding[2:] in notice.message.partition(". ")[0]
    assert f"gives {words[0]}" in notice.message
    assert "give its `encoding`" in notice.message


def test_a_western_file_that_the_detector_misjudges_is_put_right_as_the_notice_says():
    content = plain(accounts()).encode("cp1252")  # its few words also pass for Big5
    assert ("encoding", None) in notices(content)
    assert_frame_equal(read(content, encoding="cp1252").frame, accounts())


def test_a_file_that_is_not_text_is_refused():
    assert "`encoding`" in refused(bytes(range(256)) * 4, "bad_encoding")


@pytest.mark.parametrize("encoding", ["cp1251", "gbk", "cp932"])
@pytest.mark.parametrize("options", [{"types": {"имя": "category"}}, {"types": {"n": "number"}}])
def test_a_refusal_that_a_wrong_code_page_may_have_caused_says_so(encoding, options):
    with pytest.raises(DataError, match="its `encoding`"):
        read(delimited([["имя", "n"], *[["x", 1]] * 3, ["y", "нет"]]).encode(encoding), **options)


def test_utf8_is_read_though_all_that_the_detector_saw_was_ascii():
    content = "city,n\n" + f"{'Bonn' * 250},1\n" * 17_000 + "Łódź,2\n"
    assert read(content.encode()).frame["city"][-1] == "Łódź"


def test_an_encoding_can_be_declared():
    content = "city,n\nŁódź,1\n".encode("cp1250")
    assert read(content, encoding="cp1250").frame["city"].to_list() == ["Łódź"]


@pytest.mark.parametrize(
    ("encoding", "city"), [("utf-8", "Köln"), ("utf-8", "東京"), ("cp1252", "Köln")]
)
def test_the_first_accent_may_come_late(encoding, city):
    content = "city,n\n" + "Bonn,1\n" * 30_000 + f"{city},2\n" * 30_000
    assert read(content.encode(encoding)).frame["city"][-1] == city
