"""The column parser: gives each column of a raw table its type and its values."""

import polars as pl

from whytree.core.data.features import quoted, text_of
from whytree.service.datasets.packing import kind_of
from whytree.service.datasets.reading import dates, labels, numbers
from whytree.service.datasets.reading.missing import is_one_of, report_missing_words
from whytree.service.datasets.reading.raw_table import RawTable
from whytree.service.datasets.reading.type_inference import Candidates, TextParser
from whytree.service.infra.limits import Limits
from whytree.service.schemas.datasets import DecimalMark, ReadOptions

PADDING = r"^[\s\x00\x{200b}\x{feff}]+|[\s\x00\x{200b}\x{feff}]+$"
RECENT_SERIALS = (40_179, 49_310)  # the years 2010 to 2034, as spreadsheets count days


def parse_columns(raw: RawTable, options: ReadOptions, limits: Limits) -> pl.DataFrame:
    """Ambiguous numbers and dates are resolved last, by the conventions of the other columns."""
    raw.frame = pl.DataFrame({cells.name: _prepared(raw, cells, options) for cells in raw.frame})
    columns = raw.frame.to_dict()
    pending: list[tuple[TextParser, Candidates]] = []
    for name in [name for name, cells in columns.items() if cells.dtype == pl.String]:
        column = TextParser(raw, name, options)
        if candidates := column.read():
            pending.append((column, candidates))
        else:
            columns[name] = _labels(column, limits)
    proven = {*raw.decimal_marks}.union(*(candidates.proven for _, candidates in pending))
    for column, candidates in pending:
        values = _without_placeholders(_resolved(column, candidates, proven), options, ".")
        columns[column.name] = _per_row(column, column.text, values)
        report_missing_words(raw, column.name, column.missing_words.to_list())
    return pl.DataFrame(
        {name: _validated(raw, cells.alias(name), options) for name, cells in columns.items()}
    )


def _prepared(raw: RawTable, cells: pl.Series, options: ReadOptions) -> pl.Series:
    """Text is trimmed. A typed column that was declared as something else becomes text."""
    declared = options.types.get(cells.name)
    if cells.dtype == pl.Float64:
        cells = numbers.narrowed(cells.fill_nan(None))
    cells = _without_placeholders(cells, options, "," if raw.decimal_marks == {","} else ".")
    if cells.dtype != pl.String:
        if declared in (None, kind_of(cells.dtype)):
            return cells
        cells = _as_text(cells)
    distinct = cells.drop_nulls().unique()
    tidy = distinct.str.replace_all(PADDING, "").str.normalize("NFC")
    if (broken := tidy.str.contains("\0", literal=True)).any():
        reason = "holds a NUL character. Remove it, or give the file's `encoding`."
        raise raw.refusal_of(cells.name, distinct.filter(broken), "nul_character", reason)
    tidy = tidy.set(is_one_of(tidy, ["", *options.missing]), None)
    return cells if tidy.equals(distinct) else cells.replace_strict(distinct, tidy, default=None)


def _without_placeholders(cells: pl.Series, options: ReadOptions, mark: DecimalMark) -> pl.Series:
    """`missing=-999` also stands for -999.0 and -999,00."""
    if not (options.missing and cells.dtype.is_numeric()):
        return cells
    words = pl.Series(options.missing).str.strip_chars()
    digits = numbers.parse(words, mark).fill_null(numbers.parse(words, "."))
    for placeholder in digits.drop_nulls().cast(pl.Float64):
        cells = cells.set((cells == placeholder).fill_null(False), None)
    return cells


def _as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.Float64:
        return cells.cast(pl.String)
    distinct = cells.drop_nulls().unique()
    spellings = pl.Series([text_of(value) for value in distinct], dtype=pl.String)
    return cells.replace_strict(distinct, spellings, default=None)


def _labels(column: TextParser, limits: Limits) -> pl.Series:
    spellings, rule = column.spellings, column.options.labels
    if rule == "exact" or spellings.height > limits.categories:  # ids are case-sensitive
        return column.raw.frame[column.name]
    merged = labels.merged(column.raw, column.name, spellings, is_settled=rule == "merge")
    return _per_row(column, spellings["text"], merged)


def _per_row(column: TextParser, spellings: pl.Series, values: pl.Series) -> pl.Series:
    """Map each row's spelling to its value."""
    cells = column.raw.frame[column.name]
    if values.is_empty():
        return pl.repeat(None, cells.len(), dtype=values.dtype, eager=True)
    if values.dtype == pl.String and values.equals(spellings):
        return cells
    return cells.replace_strict(spellings, values, default=None, return_dtype=values.dtype)


def _resolved(column: TextParser, candidates: Candidates, proven: set[str]) -> pl.Series:
    (one, values), *others = candidates.by_convention.items()
    rivals = [(other, cells) for other, cells in others if (cells != values).any()]
    if not rivals:
        return values
    supported = proven & set(candidates.by_convention)
    if not supported and candidates.kind == "number" and _point_is_usual(column):
        supported = {"."}
    other, rival = rivals[0]
    differs = rival != values
    example = column.text.filter(differs)
    if len(supported) == 1:
        chosen = candidates.by_convention[supported.pop()]
        message = (
            f"{quoted(example[0])} could be read in two ways. In keeping with the rest of the "
            f"table it is {_shown(chosen.filter(differs))}."
        )
        column.raw.notice(f"{candidates.kind}_format", column.name, message)
        return chosen
    option = "decimal" if candidates.kind == "number" else "date_order"
    reason = (
        f"could be {_shown(values.filter(differs))} or {_shown(rival.filter(differs))}, and "
        f"nothing in the table settles it. Give `{option}={one}` for the first, or "
        f"`{option}={other}` for the second."
    )
    raise column.raw.refusal_of(column.name, example, f"ambiguous_{candidates.kind}", reason)


def _point_is_usual(column: TextParser) -> bool:
    """Comma-separated files use decimal points, but 1.250 may be thousands: a float prints 1.25."""
    suspect = column.text.str.contains(r",|\.[0-9]{2}0\b").any()
    return column.raw.separator == "," and not suspect


def _shown(values: pl.Series) -> str:
    return text_of(values[0]).removesuffix(" 00:00:00")


def _validated(raw: RawTable, cells: pl.Series, options: ReadOptions) -> pl.Series:
    name = cells.name
    if cells.null_count() == cells.len():
        raw.notice("empty_column", name, "The column has no values.")
        return cells if name in options.types else cells.cast(pl.String)
    if cells.dtype.is_temporal():
        moments = dates.in_utc(cells)
        is_remote = ~moments.dt.year().is_between(1, 9999).fill_null(False) & cells.is_not_null()
        if is_remote.any():
            raw.frame = raw.frame.with_columns(pl.selectors.temporal().to_physical())
            raise raw.refusal(name, is_remote, "not_a_date", "is not in the years 1 to 9999.")
        return dates.narrowed(moments)
    if cells.dtype == pl.Float64 and (is_infinite := cells.is_infinite()).any():
        reason = "is not a finite number. Correct it, or leave the cell empty."
        raise raw.refusal(name, is_infinite, "not_a_number", reason)
    if cells.dtype.is_numeric() and name not in options.types and _are_serial_dates(cells):
        message = f"These may be a spreadsheet's day counts. If so, give `types={name}:date`."
        raw.notice("maybe_dates", name, message)
    return numbers.narrowed(cells)


def _are_serial_dates(cells: pl.Series) -> bool:
    head = cells.head(1000).drop_nulls()
    return head.len() >= 10 and head.is_between(*RECENT_SERIALS).all()
