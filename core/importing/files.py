"""Tells the format of a model file by how it begins. It loads nothing heavy, for the client."""

import re
from typing import Literal

from whytree.core.errors import ModelFileError

Format = Literal["lightgbm", "xgboost", "pmml"]

_FORMATS: dict[Format, bytes] = {
    "lightgbm": rb"tree\r?\n",
    "xgboost": rb'\{\s*("version"\s*:\s*\[[\d\s,]*\]\s*,\s*)?"learner"\s*:',
    "pmml": rb"<|\xff\xfe<|\xfe\xff\0<",
}
_REFUSED = {
    rb"\x80[\x02-\x05]|\x78[\x01\x5e\x9c\xda]|\x1f\x8b|PK\x03\x04": (
        "a pickle or an archive, and opening a pickle would run any code in it. If you trust it, "
        "load it yourself and give the model to whytree.import_model"
    ),
    rb"\{L\0|binf": "in XGBoost's binary format. Save the model under a name that ends in .json",
    rb'\{\s*"name"\s*:\s*"tree"|\[\s*\{\s*"nodeid"': (
        "a dump, which is written for people to read. Use the library's save_model"
    ),
}


def format_of(content: bytes) -> Format | None:
    """None if it is no other library's, and so may be ours."""
    start = content[:1000].removeprefix(b"\xef\xbb\xbf").lstrip()
    for pattern, what in _REFUSED.items():
        if re.match(pattern, start):
            raise ModelFileError(f"This file is {what}.", "unsupported_model")
    return next((name for name, pattern in _FORMATS.items() if re.match(pattern, start)), None)
