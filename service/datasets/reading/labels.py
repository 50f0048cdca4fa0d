"""Columns of text, in which one label may be spelled in several ways."""

from collections import Counter

import polars as pl

from whytree.core.data.features import quoted, spelling_of
from whytree.service.datasets.reading.raw_table import MOST_SHOWN, RawTable

# Where letter case may carry meaning, as in the ratings Aa and AA, or Aaa and AAA.
SHORT_CODE = r"^(\pL{1,2}|a{3}|[bc]aa|b{3}|c{3})[-+0-9]{0,2}$"
SHORT_WORDS = ["y", "n", "no", "ok", "on", "ja", "si", "m", "f", "t"]


def folded(text: pl.Series) -> pl.Series:
    """A key that ignores case, spacing, Unicode form and a final period."""
    lower = text.str.normalize("NFKC").str.to_lowercase()
    return lower.str.replace_all(r"\s+", " ").str.replace(r"(\pL{2})\.$", "$1")


def merged(raw: RawTable, column: str, spellings: pl.DataFrame, is_settled: bool) -> pl.Series:
    """For each of `spellings` (text and count), the most common spelling of its label."""
    spellings = spellings.with_columns(key=folded(spellings["text"]))
    if spellings["key"].n_unique() == spellings.height:
        return spellings["text"]
    commonest = pl.col("text").sort_by("count", "text", descending=True).first().over("key")
    spellings = spellings.with_columns(label=commonest, total=pl.col("count").sum().over("key"))
    rarer = spellings.filter(pl.col("text") != pl.col("label"))
    if not is_settled:
        _check_codes(raw, column, rarer)
    pairs = rarer.head(MOST_SHOWN).select("text", "label").iter_rows()
    shown = ", ".join(f"{quoted(text)} as {quoted(label)}" for text, label in pairs)
    message = (
        f"Merged other spellings of a label in {rarer['count'].sum():,} of the rows, such as "
        f"{shown}. Give `labels=exact` to keep them apart."
    )
    if pairs_left := _unmatched(rarer, spellings["label"].unique()):
        raw.note_written(column, spellings=pairs_left)
    raw.notice("labels_merged", column, message)
    return spellings["label"]


def _unmatched(rarer: pl.DataFrame, labels: pl.Series) -> tuple[tuple[str, str], ...]:
    """The merged spellings that a model would not match to their labels by its own rule."""
    uses = Counter(map(spelling_of, labels))
    return tuple(
        (text, label)
        for text, label in sorted(rarer.select("text", "label").iter_rows())
        if spelling_of(text) != spelling_of(label) or uses[spelling_of(text)] > 1
    )


def shorter_numbers(labels: pl.Series) -> tuple[tuple[str, str], ...]:
    """For codes such as 1.0 and 2.50, the way in which a request writes that number."""
    if not labels.str.contains(r"^-?(0|[1-9][0-9]*)(\.[0-9]+)?$").all():
        return ()
    shorter = labels.str.replace(r"(\.[0-9]*[1-9])0+$|\.0+$", "$1")
    is_other = shorter.is_unique() & (shorter != labels)
    return tuple(sorted(zip(shorter.filter(is_other), labels.filter(is_other), strict=True)))


def _check_codes(raw: RawTable, column: str, rarer: pl.DataFrame) -> None:
    count, key = pl.col("count"), pl.col("key")
    is_repeated = (count > 1) | (raw.frame.height <= 20)
    is_common = (count >= 20) | (is_repeated & (10 * count >= pl.col("total")))
    codes = rarer.filter(is_common, key.str.contains(SHORT_CODE), ~key.is_in(SHORT_WORDS))
    if codes.height:
        reason = (
            f"and {quoted(codes['label'][0])} are both common, and may be different codes. "
            "Give `labels=exact` to keep them apart, or `labels=merge` to make them one."
        )
        raise raw.refusal_of(column, codes["text"].head(1), "ambiguous_labels", reason)


def respelled(new: pl.Series, known: pl.Series) -> pl.Series:
    """`new`, with each label that matches just one of `known` spelled as it is there."""
    known = known.drop_nulls().unique()
    keys = folded(known)
    alone = keys.is_unique()
    if not alone.any():
        return new
    return folded(new).replace_strict(keys.filter(alone), known.filter(alone), default=new)
