"""Columns of known values, each written in one of the ways that files write them."""

from datetime import UTC, date, datetime, timedelta, timezone
from typing import Any, NamedTuple


class Spelled(NamedTuple):
    """`draw` gives a value for a random generator, and `write` gives its cell."""

    draw: Any
    write: Any
    options: dict = {}  # noqa: RUF012
    is_ambiguous: Any = lambda cell: False


def cents(draw):
    return draw.randrange(-90_000, 25_000_000) / 100


def whole(draw):
    return draw.choice([draw.randrange(1, 999), draw.randrange(1000, 90_000), 2_500_000])


def day(draw):
    return date(2019, 1, 1) + timedelta(days=draw.randrange(1500))


def birth(draw):
    return date(1932, 1, 1) + timedelta(days=draw.randrange(27_000))


def moment(draw):
    return datetime(2024, 1, 1) + timedelta(minutes=draw.randrange(3000))


def month(draw):
    return day(draw).replace(day=1)


def sometimes_none(value):
    return lambda draw: None if draw.random() < 0.2 else value(draw)


def one_of(*values):
    return lambda draw: draw.choice(values)


def german(text):
    return text.translate(str.maketrans(".,", ",."))


def as_pattern(pattern):
    return lambda value, draw: value.strftime(pattern)


def in_some_zone(pattern):
    def write(value, draw):
        zone = timezone(timedelta(minutes=draw.choice([0, 330, -480])))
        return value.replace(tzinfo=UTC).astimezone(zone).strftime(pattern)

    return write


def with_gaps(*words):
    return lambda value, draw: draw.choice(words) if value is None else str(value)


SPELLINGS = {
    "coded": Spelled(
        sometimes_none(whole), with_gaps("-9", "-9.0", "Never"), {"missing_codes": ["-9", "never"]}
    ),
    "gaps": Spelled(sometimes_none(cents), with_gaps("NA", "n/a", "?", "#DIV/0!")),
    "grouped": Spelled(cents, lambda v, _: f"{v:,.2f}"),
    "german": Spelled(cents, lambda v, _: german(f"{v:,.2f}")),
    "comma": Spelled(lambda draw: draw.randrange(9000) / 1000, lambda v, _: german(str(v))),
    "thousands": Spelled(
        whole, lambda v, _: german(f"{v:,}"), {}, lambda cell: cell.count(".") == 1
    ),
    "swiss": Spelled(cents, lambda v, _: f"{v:,.2f}".replace(",", "\u2019")),
    "french": Spelled(cents, lambda v, _: german(f"{v:,.2f}").replace(".", "\u202f") + "\xa0€"),
    "dollars": Spelled(cents, lambda v, _: f"(${-v:,.2f})" if v < 0 else f"${v:,.2f}"),
    "trailing": Spelled(cents, lambda v, _: f"{abs(v):.2f}{'-' * (v < 0)}"),
    "percent": Spelled(lambda draw: draw.randrange(300) / 1000, lambda v, _: f"{v * 100:.1f}%"),
    "prozent": Spelled(
        lambda draw: draw.randrange(300) / 1000, lambda v, _: german(f"{v * 100:.1f} %")
    ),
    "weight": Spelled(lambda draw: draw.randrange(400, 1200) / 10, lambda v, _: f"{v} kg"),
    "padded": Spelled(whole, lambda v, _: f"\u200b{v} "),
    "american": Spelled(day, as_pattern("%m/%d/%Y")),
    "dotted": Spelled(day, as_pattern("%d.%m.%y")),
    "named": Spelled(day, as_pattern("%a, %B %d, %Y")),
    "sas": Spelled(day, lambda v, _: v.strftime("%d%b%Y").upper()),
    "births": Spelled(birth, as_pattern("%d-%b-%y"), {"formats": "%d-%b-%y", "first_years": 1930}),
    "born": Spelled(birth, as_pattern("%d-%b-%y"), {"first_years": 1930}),
    "packed": Spelled(day, as_pattern("%Y%m%d"), {"types": "date"}),
    "serial": Spelled(day, lambda v, _: str((v - date(1899, 12, 30)).days), {"types": "date"}),
    "open": Spelled(
        sometimes_none(day), with_gaps("9999-12-31"), {"missing_codes": ["9999-12-31"]}
    ),
    "month": Spelled(month, as_pattern("%b-%Y")),
    "mon": Spelled(month, as_pattern("%b-%y")),
    "period": Spelled(month, as_pattern("%Y-%m")),
    "clock": Spelled(moment, as_pattern("%b %d, %Y %I:%M %p")),
    "zoned": Spelled(moment, in_some_zone("%Y-%m-%dT%H:%M:%S%z")),
    "offset": Spelled(moment, in_some_zone("%d %b %Y %H:%M %z")),
    "stamp": Spelled(moment, in_some_zone("%d%m%Y %T%z"), {"formats": "%d%m%Y %T%z"}),
    "flag": Spelled(
        one_of(True, False),
        lambda v, draw: draw.choice(["yes", "Y"] if v else ["No", "n"]),
        {"types": "boolean"},
    ),
    "firm": Spelled(
        one_of("Acme Inc", "Bolt Ltd", "Core AG"),
        lambda v, draw: draw.choice([*[v] * 8, f"{v}.", f"{v.upper()}.", f" {v.lower()}"]),
    ),
    "code": Spelled(
        sometimes_none(one_of("1.0", "2.0", "3.0")),
        with_gaps("unknown"),
        {"types": "category", "missing_codes": ["unknown"]},
    ),
}


def spelled_table(draw, names, rows):
    """The values and the cells of each column, and the options of the upload."""
    values = {name: [SPELLINGS[name].draw(draw) for _ in range(rows)] for name in names}
    cells = {name: [SPELLINGS[name].write(value, draw) for value in values[name]] for name in names}
    options = {}
    for name in names:
        for option, setting in SPELLINGS[name].options.items():
            options.setdefault(option, {})[name] = setting
    return values, cells, options
