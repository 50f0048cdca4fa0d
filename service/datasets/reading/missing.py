"""Words that stand for a missing number, date or boolean. In a column of text they are text."""

import re
from collections.abc import Collection, Iterable
from typing import Any

import polars as pl

from whytree.core.data.features import Feature, text_of
from whytree.service.datasets.reading.raw_table import RawTable, listed

SPREADSHEET_ERRORS = (
    *("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"),
    *("#nv", "#wert!", "#bezug!", "#zahl!", "#valeur!", "#n/d", "#n/b", "#error!"),
)
WORDS = ("", "?", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "none", "\\n")
FEWEST_ROWS_FOR_A_SPIKE, FEWEST_REPEATS, FEWEST_OTHER_VALUES = 20, 3, 8


def is_one_of(text: pl.Series, words: Iterable[str]) -> pl.Series:
    return text.str.strip_chars().str.to_lowercase().is_in([word.strip().lower() for word in words])


def is_missing_word(text: pl.Series, declared: Iterable[str] = ()) -> pl.Series:
    return is_one_of(text, [*WORDS, *SPREADSHEET_ERRORS, *declared])


def meant(feature: Feature, value: Any) -> Any:
    """A cell of a later table by its feature's reading. Unreadable text is refused."""
    value = feature.by_reading(value)
    if feature.kind == "category" or not isinstance(value, str):
        return value
    return None if value.strip().lower() in (*WORDS, *SPREADSHEET_ERRORS) else feature.clean(value)


def report_missing_words(raw: RawTable, column: str, words: Collection[str]) -> None:
    if found := sorted({word.strip() for word in words} - {""}):
        raw.note_written(column, missing=found)
        raw.notice("missing_words", column, f"Read as missing: {listed(found)}.")


def suggest_missing_code(raw: RawTable, cells: pl.Series) -> None:
    """Give notice of an extreme value that repeats, far from all the others."""
    values = cells.drop_nulls()
    if values.len() < FEWEST_ROWS_FOR_A_SPIKE:
        return
    low, high = values.min(), values.max()
    for code in (low, high) if low != high else ():
        is_code = values == code
        if code == 0 or (rows := int(is_code.sum())) < FEWEST_REPEATS:
            continue
        rest = values.filter(~is_code).cast(pl.Float64)
        ends: list[Any] = [code, rest.min(), rest.max()]
        spike, least, most = ends
        is_far = max(least - spike, spike - most) > most - least
        if re.fullmatch("-9+|9{2,}8?", text_of(code)):
            is_suspect = is_far or spike < 0 <= least
        else:
            is_suspect = is_far and rest.head(1000).n_unique() >= FEWEST_OTHER_VALUES
        if is_suspect and least < most:
            message = (
                f"{rows:,} rows hold {text_of(code)}, and the others are from {text_of(least)} to "
                f"{text_of(most)}. If it stands for no value, give "
                f"`missing_codes={cells.name}:{text_of(code)}`."
            )
            raw.notice("maybe_missing_code", cells.name, message)
