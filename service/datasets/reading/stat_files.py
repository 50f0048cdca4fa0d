"""Stata, SAS and SPSS files, read by pyreadstat."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import IO, Any

import polars as pl

from whytree.core.data.features import text_of
from whytree.core.errors import DataError
from whytree.core.notices import Notice
from whytree.service.datasets.reading import header, numbers, raw_table
from whytree.service.datasets.reading.decoding import size_of, unreadable
from whytree.service.datasets.reading.parquet import widened
from whytree.service.datasets.reading.periods import from_ordinals
from whytree.service.datasets.reading.python_values import from_values
from whytree.service.datasets.reading.raw_table import CELL_BYTES, RawTable, listed
from whytree.service.infra.limits import Limits
from whytree.service.schemas.datasets import Kind

READERS = {
    "stata": ("Stata file", "read_dta"),
    "sas": ("SAS file", "read_sas7bdat"),
    "xport": ("SAS transport file", "read_xport"),
    "spss": ("SPSS file", "read_sav"),
}
# Display formats that mark a number as a date or a time, beyond those that pyreadstat knows.
DATE_FORMAT = re.compile(r"%-?t?d|MONYY|YYMON|YYMM|MMYY|YYQ|WORDDAT|JULIAN|NLDATE|MOYR|QYR|WKYR")
TIME_FORMAT = re.compile(r"%-?t[cC](?!HH)|NLDATM|DTDATE")
STATA_PERIOD = re.compile(r"%-?t([mq])")
PERIODS_TO_1970 = {"m": 120, "q": 40}  # Stata counts from 1960


def read_stat_file(
    file: IO[bytes],
    file_format: str,
    encoding: str | None,
    types: Mapping[str, Kind],
    limits: Limits,
) -> RawTable:
    """`types` are those that were asked for. A labelled column that is a number keeps its codes."""
    values, about = _read(file, file_format, encoding, limits)
    notices: list[Notice] = []
    names = dict(zip(values, header.column_names(list(values), notices), strict=True))
    rows = len(next(iter(values.values()), ()))
    raw_table.check_shape(rows, 0, limits)
    raw_table.check_expansion(size_of(file), rows * len(names) * CELL_BYTES, limits)
    if not rows:
        raise raw_table.no_rows()
    columns = ((name, values.pop(stored)) for stored, name in names.items())
    raw = replace(from_values(columns, range(1, rows + 1), "row"), notices=notices)
    raw_table.check_expansion(size_of(file), raw_table.text_bytes(raw.frame), limits)

    asked = {name: types[key] for key, name in header.match_names(types, raw.frame.columns).items()}
    for stored, name in names.items():
        cells = (
            raw.frame[name].fill_nan(None) if raw.frame[name].dtype.is_float() else raw.frame[name]
        )
        period = STATA_PERIOD.match(about.original_variable_types.get(stored) or "")
        if period and cells.dtype.is_numeric():
            count = pl.lit(cells).cast(pl.Int64) - PERIODS_TO_1970[period[1]]
            cells = pl.select(from_ordinals(count, period[1].upper(), name)).to_series()
        elif about.readstat_variable_types[stored] == "float" and cells.dtype.is_float():
            cells = widened(cells.cast(pl.Float32))
        if (labels := about.variable_value_labels.get(stored)) and asked.get(name) != "number":
            cells = _labelled(raw, cells, labels, is_category=asked.get(name) == "category")
        if ranges := about.missing_ranges.get(stored):
            codes = (" to ".join(dict.fromkeys(map(text_of, (r["lo"], r["hi"])))) for r in ranges)
            raw.notice("missing_codes", name, f"The file declares as missing: {listed(codes)}.")
        raw.frame = raw.frame.with_columns(numbers.narrowed(cells))
    return raw


def _read(
    file: IO[bytes], file_format: str, encoding: str | None, limits: Limits
) -> tuple[dict[str, list[Any]], Any]:
    """The columns and the metadata. It stops at the first row that is over a limit."""
    import pyreadstat  # only a process that reads such a file pays for loading it

    what, function = READERS[file_format]

    def read(**options: Any) -> Any:
        file.seek(0)
        try:
            reader = getattr(pyreadstat, function)
            return reader(file, output_format="dict", encoding=encoding, **options)
        except (
            pyreadstat.ReadstatError,
            pyreadstat.PyreadstatError,
            ValueError,
            OverflowError,
        ) as error:
            refusal = unreadable(what, error)
            if isinstance(error, UnicodeError) or "encoding" in str(error):
                message = f"The text in this {what} cannot be decoded. Give its `encoding`."
                refusal = DataError(message, "bad_encoding")
            raise refusal from None

    # Only with `user_missing` does the metadata list the codes that SPSS treats as missing.
    _, about = read(metadataonly=True, **({"user_missing": True} if file_format == "spss" else {}))
    raw_table.check_shape(about.number_rows or 0, about.number_columns, limits)
    cells = raw_table.allowance(size_of(file), limits) // CELL_BYTES
    shown = {text for text in about.original_variable_types.values() if text}
    formats = shown | {text.rstrip("0123456789.") for text in shown}
    values, _ = read(
        row_limit=min(limits.rows, cells // max(about.number_columns, 1), 2**31 - 2) + 1,
        extra_date_formats=list(filter(DATE_FORMAT.match, formats)),
        extra_datetime_formats=list(filter(TIME_FORMAT.match, formats)),
    )
    return values, about


def _labelled(
    raw: RawTable, cells: pl.Series, labels: Mapping[Any, str], is_category: bool
) -> pl.Series:
    """Labels in place of codes. A quantity with labels on only some values stays as it is."""
    name, codes = cells.name, cells.drop_nulls().unique().sort().to_list()
    used = {code: labels[code] for code in codes if labels.get(code)}
    if not used:
        return cells
    if cells.dtype.is_numeric() and len(used) < len(codes) and not is_category:
        message = (
            f"Only some values have labels, so all stay numbers: "
            f"{listed(f'{text_of(code)} = {label}' for code, label in used.items())}. "
            f"Give `missing` for a code that means no value, or `types={name}:category`."
        )
        raw.notice("value_labels", name, message)
        return cells
    uses = Counter(labels.values())
    used = {
        code: f"{text} ({text_of(code)})" if uses[text] > 1 else text for code, text in used.items()
    }
    raw.types[name] = "category"
    message = f"The codes were read as their labels. For the codes, give `types={name}:number`."
    raw.notice("value_labels", name, message)
    texts = [used.get(code, text_of(code)) for code in codes]
    return cells.replace_strict(codes, texts, default=None, return_dtype=pl.String)
