"""Tells a heavy request from a light one, so that the server's own process does only light work.

A thread is not enough: it shares the interpreter's lock with the event loop, and one call of a JSON
parser can hold that for a second. So code that is about to do heavy work calls `require_light`
first, and the front of the API sends the whole request to the `background` process instead.
"""

from contextvars import ContextVar

from whytree.service.infra.limits import KIB, MIB

# Work up to these sizes holds up other callers for a few milliseconds at most.
LIGHT_BYTES = MIB
LIGHT_FORM_BYTES = 16 * KIB  # forms are parsed in Python, a byte at a time
LIGHT_VALUES = 30_000
LIGHT_RECORDS = 2_000  # of the log

CAN_MOVE: ContextVar[bool] = ContextVar("can_move", default=False)
"""True while the server's own process handles a request."""


class TooHeavy(BaseException):
    """The request is to start again in the background. No `except Exception` may swallow it."""


def require_light(is_light: bool) -> None:
    """Call it before the request has changed anything, and before its answer has begun."""
    if not is_light and CAN_MOVE.get():
        raise TooHeavy
