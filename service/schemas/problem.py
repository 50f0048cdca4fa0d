"""The error that service logic raises, and its form on the wire."""

from http import HTTPStatus
from typing import Any


class Problem(Exception):
    """A refusal that the caller can act on, answered as an RFC 9457 problem document.

    `code` is stable and meant for programs. `detail` names the field, the value and the remedy.
    `members` are added to the document as they are.
    """

    def __init__(self, status: int, code: str, detail: str, **members: Any) -> None:
        super().__init__(detail)
        self.status = status
        self.code = code
        self.detail = detail
        self.members = members


def problem_document(problem: Problem) -> dict[str, Any]:
    return {
        "type": "about:blank",
        "title": HTTPStatus(problem.status).phrase,
        "status": problem.status,
        "code": problem.code,
        "detail": problem.detail,
        **problem.members,
    }
