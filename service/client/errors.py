"""What the client raises, and which answers it takes for errors."""

import httpx
from pydantic import ValidationError

from whytree.service.schemas.common import ProblemDocument
from whytree.service.schemas.jobs import Job
from whytree.service.schemas.problem import Problem


class ApiError(Problem):
    """The server refused. `problem` is its document, and `code` is stable."""

    def __init__(self, problem: ProblemDocument) -> None:
        super().__init__(problem.status, problem.code, problem.detail)
        self.members = problem.model_extra or {}
        self.problem = problem

    def __reduce__(self) -> tuple[object, ...]:
        """It must survive the way back from a process pool."""
        return type(self), (self.problem,)


class JobError(ApiError):
    """A job failed or was cancelled."""

    def __init__(self, job: Job) -> None:
        detail = f"The job {job.id} was {job.status}."
        cancelled = ProblemDocument(
            title="Conflict", status=409, code="job_cancelled", detail=detail
        )
        super().__init__(job.error or cancelled)
        self.job = job

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.job,)


class AuditAlarmWarning(UserWarning):
    """The server's audit log has failed a check, so the records that it gives may be altered."""


class NoAnswerError(ConnectionError):
    """The server could not be reached, or its answer did not arrive whole."""


def json_in(response: httpx.Response, server: str) -> bytes:
    """The body of a success, which must be JSON."""
    if not response.headers.get("content-type", "").startswith("application/json"):
        raise ApiError(_unexpected(response, server))
    return response.content


def problem_in(response: httpx.Response, server: str) -> ProblemDocument:
    try:
        return ProblemDocument.model_validate_json(response.content)
    except ValidationError:
        return _unexpected(response, server)


def _unexpected(response: httpx.Response, server: str) -> ProblemDocument:
    status, title = response.status_code, response.reason_phrase
    detail = f"{server} answered {status} {title}, and not as whytree does. Check the URL."
    return ProblemDocument(title=title, status=status, code="unexpected_answer", detail=detail)
