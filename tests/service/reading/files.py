"""Small tables, and the ways in which people save them."""

import csv
import io
import random
from datetime import date, datetime, timedelta
from tempfile import TemporaryFile

import polars as pl
import pytest
import xlsxwriter

from whytree.core.errors import DataError
from whytree.service.datasets.reading import read_file
from whytree.service.infra.limits import Limits
from whytree.service.schemas.datasets import ReadOptions


def read(content, limits=None, known=None, **options):
    with TemporaryFile() as file:
        file.write(content.encode() if isinstance(content, str) else content)
        return read_file(file, ReadOptions(**options), limits or Limits(), known)


def columns(content, **options):
    return read(content, **options).frame.to_dict(as_series=False)


def notices(content, **options):
    return {(notice.code, notice.feature) for notice in read(content, **options).notices}


def refused(content, code, **options):
    """The message of the error that reading has to raise."""
    with pytest.raises(DataError) as caught:
        read(content, **options)
    assert caught.value.code == code, caught.value.message
    return caught.value.message


def one_column(*cells):
    """A file whose column `x` holds these cells."""
    return delimited([["x", "y"], *([cell, "a"] for cell in cells)], delimiter=";")


def delimited(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def rows_of(frame, spell=lambda value: value):
    return [frame.columns, *([spell(value) for value in row] for row in frame.iter_rows())]


def workbook(corner=(0, 0), **sheets):
    file = io.BytesIO()
    options = {"in_memory": True, "default_date_format": "yyyy-mm-dd hh:mm"}
    with xlsxwriter.Workbook(file, options) as book:
        book.set_properties({"created": datetime(2024, 1, 1)})  # the same bytes in every run
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for line, row in enumerate(rows, corner[0]):
                for position, cell in enumerate(row, corner[1]):
                    if isinstance(cell, str) and cell.startswith("#"):
                        sheet.write_formula(line, position, "=1/0", None, cell)
                    else:
                        sheet.write(line, position, cell)
    return file.getvalue()


def parquet(frame):
    file = io.BytesIO()
    frame.write_parquet(file)
    return file.getvalue()


def accounts(rows=40):
    """A table with every kind of column, and the awkward values of each."""
    draw = random.Random(0)
    days = [date(2023, 1, 1) + timedelta(days=draw.randrange(600)) for _ in range(rows)]
    return pl.DataFrame(
        {
            "opened": days,
            "seen": [datetime(d.year, d.month, d.day, draw.randrange(24), 30) for d in days],
            "balance": [draw.randrange(-90_000, 2_500_000) / 100 for _ in days[1:]] + [None],
            "visits": [draw.randrange(3000) for _ in days],
            "zip": [f"{draw.randrange(20_000):05}" for _ in days],
            "active": [draw.random() < 0.5 for _ in days],
            "city": draw.choices(["Zürich", "São Paulo", "Málaga", 'Le "Port", Réunion'], k=rows),
            "country": draw.choices(["NA", "DE", "None"], k=rows),
        }
    )
