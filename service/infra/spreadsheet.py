"""A spreadsheet would run a CSV cell that starts like a formula. An apostrophe keeps it text."""

import polars as pl

_FORMULA = r"^\s*[-+=@]"
_NEGATIVE_NUMBER = r"^\s*-[$€£]?[0-9.,'\x{a0}\x{202f} ]*[0-9]([eE][-+]?[0-9]+)?\s?[%€]?\s*$"


def without_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    texts = [cells for cells in frame if cells.dtype == pl.String]
    if not pl.concat(texts).str.contains(_FORMULA).any():
        return frame
    text = pl.col(pl.String)
    is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_NEGATIVE_NUMBER)
    return frame.with_columns(pl.when(is_formula).then("'" + text).otherwise(text).name.keep())
