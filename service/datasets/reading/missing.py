"""Words that stand for a missing number, date or boolean. In a column of text they are text."""

from collections.abc import Collection, Iterable

import polars as pl

from whytree.service.datasets.reading.raw_table import RawTable, listed

SPREADSHEET_ERRORS = (
    *("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"),
    *("#nv", "#wert!", "#bezug!", "#zahl!", "#valeur!", "#n/d", "#n/b", "#error!"),
)
WORDS = ("", "?", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "none", "\\n")


def is_one_of(text: pl.Series, words: Iterable[str]) -> pl.Series:
    return text.str.strip_chars().str.to_lowercase().is_in([word.strip().lower() for word in words])


def is_missing_word(text: pl.Series, declared: Iterable[str] = ()) -> pl.Series:
    return is_one_of(text, [*WORDS, *SPREADSHEET_ERRORS, *declared])


def report_missing_words(raw: RawTable, column: str, words: Collection[str]) -> None:
    if found := sorted({word.strip() for word in words} - {""}):
        raw.notice("missing_words", column, f"Read as missing: {listed(found)}.")
