"""Seeded random tables with every kind of column, for property tests."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl

NAMES = ("amount", "count", "colour", "region", "flag", "day", "moment")
AWKWARD_NAMES = (
    'amount "net"; -- %s',
    "w_weight",
    "цвет's\ncolour",
    "<b>地域</b> & /* co */",
    "flag\\",
    "יום {0}",
    "''' + moment #",
)
CATEGORIES = ("red", "green", "blue", "black", "white")
AWKWARD_CATEGORIES = ("O'Brien\\", 'say "hi"\n-- now', "</text><script>", "東京", "Straße &amp;")


def random_table(seed, rows=120, task="classification", classes=2, awkward=False):
    """Features and a target that depends on all of them. About half of the columns have nulls.

    `awkward` puts quotes, newlines, markup, comment marks and other scripts into the column names,
    the categories and the classes.
    """
    random = np.random.default_rng(seed)
    words = AWKWARD_CATEGORIES if awkward else CATEGORIES
    amount = random.normal(size=rows)
    count, colour, region, flag, day, moment = (
        random.integers(size, size=rows) for size in (12, 5, 3, 2, 400, 10**11)
    )
    columns = [
        (amount * 10.0 ** random.integers(-3, 6)).round(random.choice([5, 20])).tolist(),
        (count - 3).tolist(),
        [words[code] for code in colour],
        [words[code] for code in region],
        (flag == 1).tolist(),
        [date(2025, 12, 1) + timedelta(days=days) for days in day.tolist()],
        [datetime(2026, 3, 1) + timedelta(microseconds=ticks) for ticks in moment.tolist()],
    ]
    effects = [amount, count / 4, random.normal(size=5)[colour], region, flag, day / 120]
    signal = random.normal(size=7) @ np.array([*effects, moment / 3e10])
    signal += random.normal(scale=0.5, size=rows)
    for column in columns:
        if random.random() < 0.5:
            missing = random.random(rows) < 0.15
            signal += missing * random.normal(scale=2)
            column[:] = [None if gone else x for gone, x in zip(missing, column, strict=True)]
    features = pl.DataFrame(dict(zip(AWKWARD_NAMES if awkward else NAMES, columns, strict=True)))
    if task == "regression":
        return features, pl.Series("target", signal)
    labels = [words[at] if awkward and at < len(words) else f"class{at}" for at in range(classes)]
    ranks = signal.argsort().argsort() * classes // rows
    return features, pl.Series("target", [labels[rank] for rank in ranks])


def random_frame(seed, rows=120, classes=2):
    features, target = random_table(seed, rows, classes=classes)
    return features.with_columns(target)


def with_weights(frame, seed, scale=1.0):
    weights = np.random.default_rng(seed).integers(1, 30, len(frame)) / 7 * scale
    return frame.select(pl.Series("weight", weights), pl.all())
