"""One line in place of a traceback, and an exit status that says what kind of failure it was."""

from enum import IntEnum


class ExitStatus(IntEnum):
    BAD_NEWS = 1
    """The command did its work, and found refused rows or a broken log."""
    REFUSED = 2
    NOT_ALLOWED = 3
    UNAVAILABLE = 4
    BUG = 5


def explain(error: Exception) -> str | None:
    """A message for the user, or None if the error is a bug and needs its traceback."""
    from pydantic import ValidationError
    from pydantic_settings import SettingsError

    from whytree.core.errors import WhytreeError
    from whytree.service.schemas.problem import Problem

    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, Problem | WhytreeError | OSError | SettingsError):
        return str(error)
    if isinstance(error, ValidationError) and error.title == "Settings":
        first = error.errors()[0]
        name = "__".join(map(str, first["loc"])).upper()
        return f"WHYTREE_{name}: {first['msg'].removeprefix('Value error, ')}"
    return _explain_database(error)


def status_of(error: Exception) -> ExitStatus:
    from whytree.service.schemas.problem import Problem

    if isinstance(error, ConnectionError):
        return ExitStatus.UNAVAILABLE
    if not isinstance(error, Problem):
        return ExitStatus.REFUSED
    if error.status in (401, 403):
        return ExitStatus.NOT_ALLOWED
    is_transient = error.status == 429 or error.status >= 500
    return ExitStatus.UNAVAILABLE if is_transient else ExitStatus.REFUSED


def _explain_database(error: Exception) -> str | None:
    from psycopg import ProgrammingError, errors
    from sqlalchemy.exc import ArgumentError

    from whytree.service.infra.errors import DATABASE_FAILURES

    cause = getattr(error, "orig", None) or error
    if isinstance(cause, errors.InsufficientPrivilege):
        return (
            f"The database cannot be used: {cause.diag.message_primary}. Its user needs CREATE on "
            "the schema, and for the schema public also on the database. Grant that, or put a "
            "schema that the user owns on its search_path."
        )
    is_bad_option = type(cause) is ProgrammingError and "connection option" in str(cause)
    is_bad_port = type(cause) is ArgumentError and "port" in str(cause)
    if is_bad_option or is_bad_port or isinstance(error, DATABASE_FAILURES):
        return f"The database cannot be used: {' '.join(str(cause).split())}"
    return None
