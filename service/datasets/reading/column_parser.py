"""The column parser: gives each column of a raw table its type and its values."""

import polars as pl

from whytree.core.data.features import quoted, text_of
from whytree.core.data.reading import Reading
from whytree.service.datasets.packing import kind_of
from whytree.service.datasets.reading import dates, labels, numbers
from whytree.service.datasets.reading.missing import (
    is_one_of,
    report_missing_words,
    suggest_missing_code,
)
from whytree.service.datasets.reading.numbers import MARKS
from whytree.service.datasets.reading.raw_table import RawTable
from whytree.service.datasets.reading.type_inference import Candidates, TextParser
from whytree.service.infra.limits import Limits
from whytree.service.schemas.datasets import DecimalMark, Kind, ReadOptions

PADDING = r"^[\s\x00\x{200b}\x{feff}]+|[\s\x00\x{200b}\x{feff}]+$"
RECENT_SERIALS = (40_179, 49_310)  # the years 2010 to 2034, as spreadsheets count days


def parse_columns(
    raw: RawTable, options: ReadOptions, limits: Limits
) -> tuple[pl.DataFrame, dict[str, Reading]]:
    """The typed columns, and a reading for each that is not written plainly.

    Ambiguous numbers and dates are resolved last, by the conventions of the other columns.
    """
    own = {name: options_for(name, options) for name in raw.frame.columns}
    raw.frame = pl.DataFrame({c.name: _prepared(raw, c, own[c.name]) for c in raw.frame})
    columns = raw.frame.to_dict()
    pending: list[tuple[TextParser, Candidates]] = []
    for name in [name for name, cells in columns.items() if cells.dtype == pl.String]:
        column = TextParser(raw, name, own[name])
        if candidates := column.read():
            pending.append((column, candidates))
        else:
            columns[name] = _labels(column, limits)
    proven = {*raw.decimal_marks}.union(*(candidates.proven for _, candidates in pending))
    for column, candidates in pending:
        conventions = _resolved(column, candidates, proven)
        _note_conventions(column, candidates.kind, conventions)
        values = candidates.by_convention[conventions[0]].alias(column.name)
        values = _without_placeholders(raw, values, column.options)
        columns[column.name] = _per_row(column, column.text, values)
        report_missing_words(raw, column.name, column.missing_words.to_list())
    frame = pl.DataFrame(
        {name: _validated(raw, cells.alias(name), options) for name, cells in columns.items()}
    )
    readings = {cells.name: _reading(raw, cells, own[cells.name], proven) for cells in frame}
    return frame, {name: reading for name, reading in readings.items() if reading}


def options_for(name: str, options: ReadOptions) -> ReadOptions:
    """The options, with the column's own words and codes among `missing`."""
    expected = options.expected.get(name)
    more = [*options.missing_codes.get(name, ()), *(expected.missing if expected else ())]
    return options.model_copy(update={"missing": [*options.missing, *more]}) if more else options


def _reading(
    raw: RawTable, cells: pl.Series, options: ReadOptions, proven: set[str]
) -> Reading | None:
    kind, fields = kind_of(cells.dtype), dict(raw.written.get(cells.name, {}))
    is_plain = cells.name not in raw.written
    if kind == "number":
        if "decimal_marks" not in fields and (options.decimal or proven & {*MARKS}) in (",", {","}):
            fields["decimal_marks"] = (",",)
        if fields.keys() == {"decimal_marks"}:
            is_plain = "," not in fields["decimal_marks"]
        fields["missing_codes"] = _codes(options, fields.get("decimal_marks", ()))
    else:
        fields.pop("decimal_marks", None)
    if cells.dtype == pl.Datetime and not fields.get("has_zone"):
        fields["lacks_zone"], is_plain = True, False
    words = {word.strip().lower() for word in (*fields.get("missing", ()), *options.missing)} - {""}
    if is_plain and not words:
        return None
    fields["missing"] = tuple(sorted(words))
    return Reading(kind, **fields)


def _note_conventions(column: TextParser, kind: Kind, conventions: list[str]) -> None:
    """A plain column gets none, unless it is known to have a decimal comma."""
    is_plain = column.name not in column.raw.written
    if kind == "number" and not (is_plain and "." in conventions):
        column.raw.note_written(column.name, decimal_marks=tuple(conventions))
    elif kind == "date" and conventions != [""]:
        column.raw.note_written(column.name, date_orders=tuple(conventions))


def _prepared(raw: RawTable, cells: pl.Series, options: ReadOptions) -> pl.Series:
    """Text is trimmed. A typed column that was declared as something else becomes text."""
    declared = options.types.get(cells.name)
    if cells.dtype == pl.Float64:
        cells = numbers.narrowed(cells.fill_nan(None))
    if isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone:
        raw.note_written(cells.name, has_zone=True)
    cells = _without_placeholders(raw, cells, options)
    if cells.dtype != pl.String:
        if declared in (None, kind_of(cells.dtype)):
            return cells
        cells = _as_text(cells)
    distinct = cells.drop_nulls().unique()
    trimmed = distinct.str.replace_all(PADDING, "")
    if not trimmed.equals(distinct):
        is_padded = not trimmed.equals(distinct.str.strip_chars())
        if is_padded or options.labels == "exact":  # a model's own rules would not undo it
            raw.note_written(cells.name, missing=())
    tidy = trimmed.str.normalize("NFC")
    if (broken := tidy.str.contains("\0", literal=True)).any():
        reason = "holds a NUL character. Remove it, or give the file's `encoding`."
        raise raw.refusal_of(cells.name, distinct.filter(broken), "nul_character", reason)
    tidy = tidy.set(is_one_of(tidy, ["", *options.missing]), None)
    return cells if tidy.equals(distinct) else cells.replace_strict(distinct, tidy, default=None)


def _without_placeholders(raw: RawTable, cells: pl.Series, options: ReadOptions) -> pl.Series:
    """`missing=-999` also stands for -999.0 and -999,00."""
    if options.missing and cells.dtype.is_temporal():
        text = cells.dt.to_string("%Y-%m-%d" if cells.dtype == pl.Date else "%Y-%m-%dT%T%.f")
        is_missing = is_one_of(text.str.strip_suffix("T00:00:00"), options.missing)
        return pl.select(pl.when(~is_missing).then(cells)).to_series().alias(cells.name)
    marks = raw.written.get(cells.name, {}).get("decimal_marks", tuple(raw.decimal_marks))
    for code in _codes(options, marks) if cells.dtype.is_numeric() else ():
        cells = cells.set((cells == code).fill_null(False), None)
    return cells


def _codes(options: ReadOptions, marks: tuple[DecimalMark, ...]) -> tuple[float, ...]:
    """The numbers among the words for a missing value."""
    if not options.missing:
        return ()
    words = numbers.normalized(pl.Series(options.missing).str.strip_chars())
    first, second = MARKS[::-1] if marks == (",",) else MARKS
    codes = numbers.parse(words, first).fill_null(numbers.parse(words, second)).cast(pl.Float64)
    return tuple(codes.filter(codes.is_finite()).unique().sort())


def _as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.Float64:
        return cells.cast(pl.String)
    distinct = cells.drop_nulls().unique()
    spellings = pl.Series([text_of(value) for value in distinct], dtype=pl.String)
    return cells.replace_strict(distinct, spellings, default=None)


def _labels(column: TextParser, limits: Limits) -> pl.Series:
    spellings, rule = column.spellings, column.options.labels
    if spellings.height <= limits.categories and (
        pairs := labels.shorter_numbers(spellings["text"])
    ):
        column.raw.note_written(column.name, spellings=pairs)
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


def _resolved(column: TextParser, candidates: Candidates, proven: set[str]) -> list[str]:
    """The conventions that the column may follow. All of them give it the same values."""
    (one, values), *others = candidates.by_convention.items()
    supported = proven & set(candidates.by_convention)
    if not supported and candidates.kind == "number" and _point_is_usual(column):
        supported = {"."}
    if expected := column.expected:
        if column.raw.separator == ",":  # such a file may have points, whatever training had
            supported |= {"."} & set(candidates.by_convention)
        supported |= {*expected.decimal_marks, *expected.date_orders} & set(
            candidates.by_convention
        )
    rivals = [(other, cells) for other, cells in others if (cells != values).any()]
    if not rivals:
        return sorted(supported) or list(candidates.by_convention)
    other, rival = rivals[0]
    differs = rival != values
    example = column.text.filter(differs)
    if len(supported) == 1:
        chosen = candidates.by_convention[min(supported)]
        message = (
            f"{quoted(example[0])} could be read in two ways. In keeping with "
            f"{'training' if expected else 'the rest of the table'} it is "
            f"{_shown(chosen.filter(differs))}."
        )
        column.raw.notice(f"{candidates.kind}_format", column.name, message)
        return list(supported)
    option = "decimal" if candidates.kind == "number" else "date_order"
    reason = (
        f"could be {_shown(values.filter(differs))} or {_shown(rival.filter(differs))}, and "
        f"nothing in the table settles it. Give `{option}={one}` for the first, or "
        f"`{option}={other}` for the second."
    )
    raise column.raw.refusal_of(column.name, example, f"ambiguous_{candidates.kind}", reason)


def _point_is_usual(column: TextParser) -> bool:
    """Comma-separated files use decimal points, but 1.250 may be thousands: a float prints 1.25.

    A comma may be a decimal mark too, but not behind a leading currency sign, as in $1,200.
    """
    if column.raw.separator != ",":
        return False
    has_comma = column.text.str.contains(",", literal=True)
    is_money = column.text.str.contains(rf"^[-+(]?[A-Z]{{0,2}}{numbers.CURRENCY}")
    return not ((has_comma & ~is_money) | column.text.str.contains(r"\.[0-9]{2}0\b")).any()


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
    if cells.dtype.is_numeric() and name not in options.types:
        suggest_missing_code(raw, cells)
    return numbers.narrowed(cells)


def _are_serial_dates(cells: pl.Series) -> bool:
    head = cells.head(1000).drop_nulls()
    return head.len() >= 10 and head.is_between(*RECENT_SERIALS).all()
