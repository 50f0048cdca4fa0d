"""What an exception means to the caller, whether it ended a request or a job."""

import logging
import sqlite3

import psycopg
import sqlalchemy.exc

from whytree.core.errors import WhytreeError
from whytree.service.schemas.problem import Problem

logger = logging.getLogger(__name__)

DATABASE_FAILURES = (
    sqlalchemy.exc.OperationalError,
    sqlalchemy.exc.InterfaceError,
    sqlalchemy.exc.InternalError,  # a session that timed out, or a server that became a standby
    sqlalchemy.exc.TimeoutError,
    sqlite3.OperationalError,
    psycopg.OperationalError,
)


def as_problem(error: BaseException) -> Problem:
    """What the caller is told about `error`. A bug becomes a 500 that gives nothing away."""
    if isinstance(error, Problem):
        return error
    if isinstance(error, WhytreeError):
        members = {"feature": error.feature} if error.feature else {}
        return Problem(422, error.code, error.message, **members)
    if isinstance(error, DATABASE_FAILURES):
        logger.warning("The database failed: %s", without_rows(error))
        return Problem(503, "database_unavailable", "The database is unavailable or full. Retry.")
    return Problem(500, "internal_error", "The server failed. Its log has the cause.")


def without_rows(error: BaseException) -> str:
    """A database's error, for the log. PostgreSQL quotes the failing row from line two on."""
    return str(getattr(error, "orig", None) or error).partition("\n")[0]
