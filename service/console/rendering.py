"""Turns a template and its data into a response. Everything put in a page is escaped."""

import json
from datetime import UTC, datetime
from decimal import Decimal
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from whytree.core.data.features import text_of, value_text
from whytree.core.data.reading_text import accepted_spellings
from whytree.core.explain.figures import count, figure, rows_text, size_text
from whytree.core.export import svg, wording
from whytree.core.model.edits import EDITABLE
from whytree.core.model.policy import Policy
from whytree.service.console.plain_words import plain
from whytree.service.schemas.audit import ALARM_NOTICE

NOTHING = "\N{EN DASH}"
_MOST_PLACES = 15  # past which only an exponent can be read
ALGORITHMS = {"cart": "CART", "id3": "ID3", "c4.5": "C4.5"}


def page(request: Request, template: str, status: int = 200, /, **data: Any) -> HTMLResponse:
    token = getattr(request.state, "form_token", None)
    text = templates.get_template(f"{template}.html").render(
        data,
        who=getattr(request.state, "caller", None),
        alarm=ALARM_NOTICE if getattr(request.state, "alarm", False) else None,
        token=token,
        action=lambda path, **query: link(path, **query, token=token),
    )
    # A refusal may quote a lone surrogate from the request.
    return HTMLResponse(text.encode(errors="backslashreplace"), status)


def see_other(address: str) -> RedirectResponse:
    return RedirectResponse(address, 303)


def link(path: str, **query: Any) -> str:
    given = {name: text_of(value) for name, value in query.items() if value is not None}
    return f"{path}?{urlencode(given)}" if given else path


def grouped(number: float | None, digits: int = 3, policy: Policy | None = None) -> str:
    """The one way to show an estimate or a measure: thousands marked, and no exponent.

    A threshold, a limit or a row's value is never rounded, and goes through `text` instead.
    """
    if number is None:
        return NOTHING
    rounded = Decimal(figure(number, digits, policy))
    return f"{rounded:,f}" if abs(rounded.adjusted()) <= _MOST_PLACES else f"{rounded:g}"


def percent(share: float | None) -> str:
    """Only none is 0%, and only all is 100%."""
    if share is None:
        return NOTHING
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "< 0.1%" if share < 0.5 else "> 99.9%"
    return f"{text_of(round(100 * share, 1))}%"


def _moment(moment: datetime | str) -> str:
    when = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    return f"{when.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def _setting(value: Any) -> str:
    """JSON with spaces in it, so that a long one can wrap."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _readable(condition: str) -> str:
    """With control characters escaped, and safe from right-to-left reordering."""
    return wording.left_to_right(wording.printable(condition))


templates = Environment(
    loader=PackageLoader("whytree.service.console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters |= {
    "algorithm": lambda name: ALGORITHMS.get(name, name.capitalize()),
    "amount": count,
    "leaves": size_text,
    "size": lambda sized: size_text(sized.leaves, sized.splits),
    "setting": lambda value: NOTHING if value is None else _setting(value),
    "signed": lambda effect: f"{'+' if effect > 0 else ''}{grouped(effect)}",
    "counted": rows_text,
    "figure": grouped,
    "percent": percent,
    "plain": plain,
    "moment": _moment,
    "text": text_of,
    "value": value_text,
    "written": lambda value, feature: feature.write(value),
    "accepted": accepted_spellings,
    "readable": _readable,
}
templates.globals |= {
    "link": link,
    "zip": zip,
    "EDITABLE": EDITABLE,
    "wording": wording,
    "nothing": NOTHING,
    "status_phrase": lambda status: HTTPStatus(status).phrase,
    "class_pattern": lambda position: Markup(svg.class_pattern(position)),
}
