"""Long and odd values get an answer or a short refusal.

The long ones are so long that work which grew with their square would never end.
"""

import random
import sys
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from tests.core.handmade import Split, category, handmade, number
from whytree.core.data.features import Feature, normalized
from whytree.core.data.schema import Schema
from whytree.core.errors import DataError
from whytree.core.export import export

FEATURES = [
    number("f"),
    category("f", "a", "é b"),
    category("f", 1, 2.5),
    Feature("f", "boolean", (False, True)),
    Feature("f", "date", low=0.0, high=9.0, has_time=True),
]
ACCENTS = "a" + "\u0301" * 250_000 + "\u0316" * 250_000  # in the reverse of their normal order
LONG = [
    *(start + "1" * 10**6 + end for start in ("", "1.", "1e", "2026-01-01T") for end in ("", "x")),
    " " * 10**6 + "x",
    "1." + "0" * 10**6 + "x",
    "\ufdfa" * 10**6,
    ACCENTS,
    1 << 10**7,
    Fraction(1 << 10**6, 3),
    Decimal("1" * 10**6),
    b"x" * 10**6,
]
ODD = [Decimal("sNaN"), Decimal("1e999999"), 1j, np.timedelta64(1, "D"), np.datetime64("99999")]
ODD += [datetime.min.replace(tzinfo=UTC), date.max, "0001-01-01T00:00+23:59", [], {}, object()]
PIECES = [*"019.eE+-_ :TZ\0\n\ud800٣½²", "nan", "inf", "true", "2026-02-28", "9999-12-31T23:59"]


@pytest.mark.parametrize("feature", FEATURES, ids=lambda feature: feature.kind)
def test_a_value_is_read_or_briefly_refused(feature):
    rng, schema = random.Random(0), Schema((feature,), ("f",))
    mixed = ["".join(rng.choices(PIECES, k=rng.randint(1, 5))) for _ in range(2000)]
    for value in (*LONG, *ODD, *mixed):
        try:
            (clean,), _ = schema.read({"f": value})
        except DataError as error:
            said = error.message
        else:
            said = str(clean)
            assert isinstance(feature.encode(clean), float)
        assert len(said.encode()) < 400


def test_padding_does_not_hide_a_category_and_a_long_one_still_matches():
    assert FEATURES[1].clean("E\u0301" + " " * 10**6 + "B") == "é b"
    assert category("f", ACCENTS).clean(ACCENTS.upper()) == ACCENTS


def test_the_python_export_reads_long_values_as_the_model_does():
    below = Split("c", [["a"], ["b"]], [(1, 0), (0, 1)])
    model = handmade([number("x"), category("c", "a", "b")], Split("x", 5, [below, (1, 0)]))
    module = {}
    exec(export(model, "python"), module)
    with pytest.raises(ValueError, match="finite number"):
        module["decide"]({"x": "1" * 10**6 + "x", "c": "a"})
    for value in (ACCENTS, "B" + " " * 10**6):
        row = {"x": 1, "c": value}
        assert module["decide"](row)["decision"] == model.decide(row).decision


@pytest.mark.parametrize("form", ["NFC", "NFKC"])
def test_long_text_is_normalized_as_unicode_says(form):
    rng = random.Random(0)
    for _ in range(200):
        text = "".join(rng.choices("ae\u0301\u0316\u0323\u0f73\u0344ﬁǟ\u1100\u1161\uff9e ", k=200))
        assert normalized(form, text) == unicodedata.normalize(form, text)


NAMES = ("income", "age", "months_employed", *(f"column_{at}" for at in range(30)))
WIDE = Schema(tuple(map(number, NAMES)), NAMES)


@pytest.mark.parametrize("key", ["incme", "INCOME", "icnome", "incomes", "Income "])
def test_a_misspelled_key_is_named(key):
    with pytest.raises(DataError, match="Did you mean 'income'"):
        WIDE.read(dict.fromkeys(("extra", key, *NAMES[1:]), 1))


def calls_in(work):
    events = []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        with suppress(DataError):
            work()
    finally:
        sys.setprofile(None)
    return events.count("call") + events.count("c_call")


@pytest.mark.parametrize(
    "keys",
    [
        [f"{name}_x" for name in NAMES],
        [name * 10_000 for name in NAMES],
        [f"income{at}" for at in range(50_000)],
        [1 << 10**6, None, (1, 2)],
    ],
    ids=["near", "long", "many", "not text"],
)
def test_wrong_names_cost_a_few_calls_for_each_column(keys):
    """Comparing every key with every column, or looking at each of many keys, costs far more."""
    bad = dict.fromkeys(keys, 1)
    with pytest.raises(DataError, match=r"^.{20,200}$"):
        WIDE.read(bad)
    assert calls_in(lambda: WIDE.read(bad)) < 12 * len(NAMES)
