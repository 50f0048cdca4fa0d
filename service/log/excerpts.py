"""Reads some fields of a record's content, for work that goes through the whole log.

Most of a content is its path and reasons. Passing over them takes a quarter of the time of parsing
them. An excerpt is a plain dict with the keys named here, as far as the content has them.
"""

from collections.abc import Callable
from typing import Any, TypedDict

from msgspec.json import Decoder


class _Leaf(TypedDict):
    node: Any


class _Points(TypedDict):
    total: Any


class _SearchedAnswer(TypedDict):
    decision: Any
    leaf: _Leaf | None
    fallback: Any


class _Searched(TypedDict, total=False):
    reference: Any
    decision: Any
    answer: _SearchedAnswer | None


class _CountedAnswer(_SearchedAnswer, total=False):
    prediction: Any
    probabilities: Any
    rule: Any
    points: _Points
    blend: Any


class _Counted(TypedDict):
    row: Any
    answer: _CountedAnswer


searched: Callable[[bytes], Any] = Decoder(_Searched).decode
"""What `chain.search_columns_of` reads, in a content of any kind."""
counted: Callable[[bytes], Any] = Decoder(_Counted).decode
"""What monitoring counts, in a decision's content."""
